#include "base/arena.h"

#include "base/alloc.h"

#include <string.h>

enum {
    FIRST_BLOCK_SIZE = 4096,
    MOST_DOUBLINGS = 6
};

void *usp_arena_alloc(struct usp_arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size > arena->left || !arena->next) {
        size_t usual = (size_t)FIRST_BLOCK_SIZE << USP_MIN(arrlenu(arena->blocks), MOST_DOUBLINGS);
        arena->left = USP_MAX(size, usual);
        arena->next = usp_realloc(NULL, arena->left);
        arrput(arena->blocks, arena->next);
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *usp_arena_copy(struct usp_arena *arena, const void *data, size_t size)
{
    return memcpy(usp_arena_alloc(arena, size), data, size);
}

char *usp_arena_string(struct usp_arena *arena, const char *text, size_t length)
{
    char *copy = memcpy(usp_arena_alloc(arena, length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

void usp_arena_deinit(struct usp_arena *arena)
{
    USP_EACH (block, arena->blocks)
        free(*block);
    arrfree(arena->blocks);
    *arena = (struct usp_arena){0};
}
