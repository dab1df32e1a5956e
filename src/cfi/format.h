/* What each kind of unwind information provides. To add one, list it in info.c. */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

struct usp_function {
    struct usp_range addresses;
    uint64_t record; /* where its format describes it */
    uint32_t format; /* its place in the list; set by info.c */
};

/* What could not be read. */
struct usp_damage {
    size_t count;
    const char *format; /* these three tell of the first */
    const char *cause;
    uint64_t record;
};

static inline void usp_damage_note(struct usp_damage *damage, const char *format, const char *cause,
                                   uint64_t record)
{
    if (damage->count++ == 0)
        *damage = (struct usp_damage){1, format, cause, record};
}

static inline void usp_damage_add(struct usp_damage *damage, const struct usp_damage *more)
{
    if (damage->count == 0)
        *damage = *more;
    else
        damage->count += more->count;
}

/* An object, and where to look for its separate debug file (see debug_file.h). */
struct usp_unwind_source {
    const struct usp_object *object;
    const char *root;
    const char *path;
    bool records_only;            /* leave alone the code that nothing describes */
    struct usp_unwind_info *info; /* the object's other formats; set by info.c */
};

struct usp_format {
    const char *name;
    /*
     * Returns the format's own state, or NULL if the object has no such information. After a
     * failure (base/failure.h) the state is only closed, and opened again later.
     */
    void *(*open)(const struct usp_unwind_source *source);
    void (*close)(void *state);
    /* Roughly the memory that the state holds, besides what it has fetched. This must be quick. */
    size_t (*memory)(const void *state);
    /*
     * Finds the function that holds `address`, even if its record is damaged. If there is none,
     * it narrows function->addresses, which come in as a gap around `address`, to leave out the
     * functions that it knows.
     */
    bool (*find)(void *state, uint64_t address, struct usp_function *function);
    /* Appends all functions to an stb_ds array, sorted and disjoint. NULL if it derives them. */
    void (*list)(void *state, struct usp_function **functions, struct usp_damage *damage);
    /* Returns NULL, or why the function's rows cannot be trusted. */
    const char *(*rows)(void *state, const struct usp_function *function, usp_row_visitor *visit,
                        void *context);
};

extern const struct usp_format usp_format_eh_frame;
extern const struct usp_format usp_format_debug_frame;
extern const struct usp_format usp_format_compact_unwind;
extern const struct usp_format usp_format_sframe;
extern const struct usp_format usp_format_exidx;
extern const struct usp_format usp_format_exidx_trampolines;
extern const struct usp_format usp_format_machine_code;
extern const struct usp_format usp_format_pclntab;
extern const struct usp_format usp_format_retpoline_plt;

/* If not, it ends `gap` where analysed code next starts. */
bool usp_machine_code_is_analysed(const void *state, uint64_t address, struct usp_range *gap);

/* `find` for a format that keeps its functions in a sorted stb_ds array. */
bool usp_functions_find(const struct usp_function *functions, uint64_t address,
                        struct usp_function *function);
/* And `list`: appends `more` to `functions`. */
void usp_functions_append(struct usp_function **functions, const struct usp_function *more);
/* Sorts such an array, drops empty functions, and ends each where the next starts. */
void usp_functions_sort(struct usp_function *functions);
