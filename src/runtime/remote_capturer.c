#include "runtime/remote_capturer.h"

#include "base/alloc.h"

#include <string.h>

static const uint8_t *block_at(const struct usp_remote_capturer *reader, uint64_t start)
{
    struct usp_blocks *blocks = reader->blocks;
    size_t index = start / USP_BLOCK_SIZE * USP_HASH_MULTIPLIER >> (64 - USP_BLOCK_BITS);
    if (blocks->ends[index] != start + USP_BLOCK_SIZE) {
        size_t size =
            usp_remote_bytes(reader->remote, start, USP_BLOCK_SIZE, blocks->bytes[index]).size;
        blocks->ends[index] = size == USP_BLOCK_SIZE ? start + USP_BLOCK_SIZE : 0;
    }
    return blocks->ends[index] ? blocks->bytes[index] : NULL;
}

void usp_reader_keep_blocks(struct usp_remote_capturer *reader, struct usp_blocks *blocks)
{
    if (blocks)
        memset(blocks->ends, 0, sizeof blocks->ends);
    reader->blocks = blocks;
}

bool usp_capturer_fetch(struct usp_capturer *capturer, uint64_t address, size_t size, void *out)
{
    const struct usp_remote_capturer *reader = (struct usp_remote_capturer *)capturer;
    size_t offset = address % USP_BLOCK_SIZE;
    const uint8_t *block = reader->blocks && offset + size <= USP_BLOCK_SIZE
                               ? block_at(reader, address - offset)
                               : NULL;
    if (block)
        memcpy(out, block + offset, size);
    return block || usp_remote_bytes(reader->remote, address, size, out).size == size;
}

bool usp_capturer_put(struct usp_capturer *capturer, struct usp_captured_frame frame)
{
    struct usp_remote_capturer *reader = (struct usp_remote_capturer *)capturer;
    if (arrlenu(reader->frames) == USP_MOST_CAPTURED_FRAMES)
        return false;
    arrput(reader->frames, frame);
    return true;
}

struct usp_capture usp_capture_take(struct usp_remote_capturer *reader,
                                    struct usp_capture_steps steps, uint64_t thread_pointer,
                                    uint64_t sp)
{
    struct usp_capturer *capturer = &reader->capturer;
    if (!capturer->config.kind || !thread_pointer)
        return (struct usp_capture){0};
    USP_CLEAR(reader->frames);
    usp_capturer_forget(capturer);
    capturer->thread_pointer = thread_pointer;
    capturer->sp = sp;
    capturer->end = USP_CAPTURE_BROKEN;
    struct usp_blocks blocks;
    usp_reader_keep_blocks(reader, &blocks);
    bool goes_on = steps.begin(capturer);
    for (size_t i = 0; goes_on && i < USP_MOST_CAPTURE_STEPS; i++)
        goes_on = steps.step(capturer);
    usp_reader_keep_blocks(reader, NULL);
    return (struct usp_capture){reader->frames, arrlenu(reader->frames), capturer->end, 0};
}
