/*
 * The capturer of user space, which reads through a usp_remote. It captures the frames of a stopped
 * thread. Runtimes also use it after a sample, to read objects with the helpers of capturer.h.
 */
#pragma once

#include "runtime/capturer.h"
#include "runtime/remote.h"

enum {
    USP_BLOCK_SIZE = 1024, /* reading this much takes little longer than reading a word */
    USP_BLOCK_BITS = 6,
};

struct usp_blocks {
    uint64_t ends[1 << USP_BLOCK_BITS]; /* each cached block's end address, or 0 */
    uint8_t bytes[1 << USP_BLOCK_BITS][USP_BLOCK_SIZE];
};

struct usp_remote_capturer {
    struct usp_capturer capturer;
    const struct usp_remote *remote;
    struct usp_captured_frame *frames; /* stb_ds array */
    struct usp_blocks *blocks;         /* or NULL */
};

/* Caches what is read in `blocks`, until this is called with NULL. */
void usp_reader_keep_blocks(struct usp_remote_capturer *reader, struct usp_blocks *blocks);

/* A runtime's capture functions. Each returns whether another step is needed. */
struct usp_capture_steps {
    bool (*begin)(struct usp_capturer *capturer);
    bool (*step)(struct usp_capturer *capturer);
};

/* The result is valid until the next capture with this reader. */
struct usp_capture usp_capture_take(struct usp_remote_capturer *reader,
                                    struct usp_capture_steps steps, uint64_t thread_pointer,
                                    uint64_t sp);
