/* Go's table of functions, which its runtime needs and so survives stripping. */
#pragma once

#include "object/object.h"

struct usp_go_function {
    struct usp_range addresses; /* up to the next function, so with the padding */
    const char *name;           /* "runtime.goexit"; never NULL */
    uint64_t record;            /* where the table describes it */
    bool writes_sp;             /* sets SP in a way that its frame sizes do not describe */
    bool has_frame_sizes;       /* false for C code that Go's own linker took in */
};

/* Whether Go's linker has made the object. This is quick, unless the object has no sections. */
bool usp_pclntab_is_expected(const struct usp_object *object);
/* NULL if the object has none. `object` must outlive it. It never changes, so threads may share. */
struct usp_pclntab *usp_pclntab_open(const struct usp_object *object);
void usp_pclntab_close(struct usp_pclntab *table);
/* Roughly what it holds, besides the bytes that it has fetched. */
size_t usp_pclntab_memory(const struct usp_pclntab *table);

/* Functions are numbered by rising address. */
size_t usp_pclntab_count(const struct usp_pclntab *table);
/* How many start at or before `address`. */
size_t usp_pclntab_count_up_to(const struct usp_pclntab *table, uint64_t address);
/* False if its record is damaged. The addresses are set even so. */
bool usp_pclntab_function(const struct usp_pclntab *table, size_t index,
                          struct usp_go_function *function);

/* Gets the stretches of one function by rising address, and returns false to stop. */
typedef bool usp_go_value_visitor(void *context, struct usp_range addresses, int32_t value);

/* How far SP is below where it was on entry. The padding has no value. False if damaged. */
bool usp_pclntab_frame_sizes(const struct usp_pclntab *table,
                             const struct usp_go_function *function, usp_go_value_visitor *visit,
                             void *context);

/* One of the calls that are under way at an instruction. */
struct usp_go_call {
    const char *function;
    const char *file; /* or NULL */
    uint32_t line;    /* or 0 */
};

/*
 * Fills `calls` from the innermost inlined call at `address` outwards, and returns their number,
 * or 0 if they cannot be told. The last is `function` itself, even where `room` is too small.
 */
size_t usp_pclntab_calls(const struct usp_pclntab *table, const struct usp_go_function *function,
                         uint64_t address, size_t room, struct usp_go_call *calls);
