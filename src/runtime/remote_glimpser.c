#include "runtime/remote_glimpser.h"

#include "base/alloc.h"

#include <string.h>

enum {
    BLOCK_SIZE = 1024, /* which takes little longer to read than a word */
    BLOCK_BITS = 6,
};

struct usp_blocks {
    uint64_t ends[1 << BLOCK_BITS]; /* 0 for none */
    uint8_t bytes[1 << BLOCK_BITS][BLOCK_SIZE];
};

static const uint8_t *block_at(const struct usp_remote_glimpser *taker, uint64_t start)
{
    struct usp_blocks *blocks = taker->blocks;
    size_t index = start / BLOCK_SIZE * USP_HASH_MULTIPLIER >> (64 - BLOCK_BITS);
    if (blocks->ends[index] != start + BLOCK_SIZE) {
        size_t size = usp_remote_bytes(taker->remote, start, BLOCK_SIZE, blocks->bytes[index]).size;
        blocks->ends[index] = size == BLOCK_SIZE ? start + BLOCK_SIZE : 0;
    }
    return blocks->ends[index] ? blocks->bytes[index] : NULL;
}

bool usp_glimpser_fetch(struct usp_glimpser *glimpser, uint64_t address, size_t size, void *out)
{
    const struct usp_remote_glimpser *taker = (struct usp_remote_glimpser *)glimpser;
    size_t offset = address % BLOCK_SIZE;
    const uint8_t *block =
        taker->blocks && offset + size <= BLOCK_SIZE ? block_at(taker, address - offset) : NULL;
    if (block)
        memcpy(out, block + offset, size);
    return block || usp_remote_bytes(taker->remote, address, size, out).size == size;
}

bool usp_glimpser_put(struct usp_glimpser *glimpser, struct usp_glimpsed frame)
{
    struct usp_remote_glimpser *taker = (struct usp_remote_glimpser *)glimpser;
    if (arrlenu(taker->frames) == USP_MOST_GLIMPSED)
        return false;
    arrput(taker->frames, frame);
    return true;
}

struct usp_glimpse usp_glimpse_take(struct usp_remote_glimpser *taker,
                                    struct usp_glimpse_steps steps, uint64_t thread_pointer)
{
    struct usp_glimpser *glimpser = &taker->glimpser;
    if (!glimpser->recipe.kind || !thread_pointer)
        return (struct usp_glimpse){0};
    USP_CLEAR(taker->frames);
    usp_glimpser_forget(glimpser);
    glimpser->thread_pointer = thread_pointer;
    glimpser->end = USP_GLIMPSE_BROKEN;
    struct usp_blocks blocks;
    memset(blocks.ends, 0, sizeof blocks.ends);
    taker->blocks = &blocks;
    bool goes_on = steps.begin(glimpser);
    for (size_t i = 0; goes_on && i < USP_MOST_GLIMPSE_STEPS; i++)
        goes_on = steps.step(glimpser);
    taker->blocks = NULL;
    return (struct usp_glimpse){taker->frames, arrlenu(taker->frames), glimpser->end};
}
