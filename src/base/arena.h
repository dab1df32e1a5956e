/* Many small allocations that never move and are freed together. A zeroed arena is ready. */
#pragma once

#include "base/common.h"

struct usp_arena {
    void **blocks;
    uint8_t *next;
    size_t left;
    size_t size; /* of all its blocks */
};

/* Uninitialised memory, aligned to 8 bytes. In a library, each gives NULL if memory ran out. */
void *usp_arena_alloc(struct usp_arena *arena, size_t size);
void *usp_arena_copy(struct usp_arena *arena, const void *data, size_t size);
/* Copies `length` bytes and terminates them. */
char *usp_arena_string(struct usp_arena *arena, const char *text, size_t length);
void usp_arena_deinit(struct usp_arena *arena);
