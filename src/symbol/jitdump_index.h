/* Which of a JIT's functions held an address at some time. A zeroed index is empty. */
#pragma once

#include "base/map.h"
#include "symbol/jitdump_query.h"

/* One function at one place. */
struct usp_jit_function {
    struct usp_range addresses;
    uint64_t loaded;
    uint64_t left; /* when it moved, or another took its start; else UINT64_MAX */
    const char *name;
    const struct usp_jit_line *lines;
    uint32_t line_count;
    int32_t pid;          /* 0 for the file's own process */
    uint64_t code_offset; /* in the file; 0 if that lacks the code */
};

struct usp_jit_index {
    struct usp_jit_function *functions; /* stb_ds array, by time; number 1 is the first */
    struct usp_map blocks;              /* from a block of addresses to its list */
    uint32_t **lists;                   /* stb_ds arrays: the functions that touch a block */
    size_t link_count;
    bool has_overlap;
};

void usp_jit_index_deinit(struct usp_jit_index *index);
/* A dump holds its functions' code, so its `file_size` bounds the room that they can claim. */
bool usp_jit_index_has_room(const struct usp_jit_index *index, struct usp_range addresses,
                            uint64_t file_size);
/* Returns false, and changes no answer, if memory ran out. */
bool usp_jit_index_add(struct usp_jit_index *index, struct usp_jit_function function);
enum usp_jitdump_answer usp_jit_index_find(const struct usp_jit_index *index,
                                           struct usp_jitdump_query query, uint32_t *number);
