/*
 * The capturer of user space, which reads through a usp_remote. It captures the frames of a stopped
 * thread. Runtimes also use it after a sample, to read objects with the helpers of capturer.h.
 */
#pragma once

#include "runtime/capturer.h"
#include "runtime/remote.h"

struct usp_remote_capturer {
    struct usp_capturer capturer;
    const struct usp_remote *remote;
    struct usp_captured_frame *frames; /* stb_ds array */
    struct usp_blocks *blocks;         /* a cache of memory during a capture; else NULL */
};

/* A runtime's capture functions. Each returns whether another step is needed. */
struct usp_capture_steps {
    bool (*begin)(struct usp_capturer *capturer);
    bool (*step)(struct usp_capturer *capturer);
};

/* The result is valid until the next capture with this reader. */
struct usp_capture usp_capture_take(struct usp_remote_capturer *reader,
                                    struct usp_capture_steps steps, uint64_t thread_pointer,
                                    uint64_t sp);
