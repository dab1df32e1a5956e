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
        uint8_t *block = usp_try_realloc(NULL, USP_MAX(size, usual));
        if (!block || !USP_TRY_PUT(arena->blocks, block)) {
            free(block);
            return NULL;
        }
        arena->next = block;
        arena->left = USP_MAX(size, usual);
        arena->size += arena->left;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *usp_arena_copy(struct usp_arena *arena, const void *data, size_t size)
{
    void *copy = usp_arena_alloc(arena, size);
    return copy ? memcpy(copy, data, size) : NULL;
}

char *usp_arena_string(struct usp_arena *arena, const char *text, size_t length)
{
    char *copy = usp_arena_alloc(arena, length + 1);
    if (!copy)
        return NULL;
    memcpy(copy, text, length);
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
