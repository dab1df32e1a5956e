/* Captures that user space takes of a thread that stands still, and its later looks at an object.
 */
#pragma once

#include "runtime/capturer.h"
#include "runtime/remote.h"

struct usp_remote_capturer {
    struct usp_capturer capturer;
    const struct usp_remote *remote;
    struct usp_captured_frame *frames; /* stb_ds array */
    struct usp_blocks *blocks;         /* what has been read, during a capture; else NULL */
};

/* Each returns whether there is more to do. */
struct usp_capture_steps {
    bool (*begin)(struct usp_capturer *capturer);
    bool (*step)(struct usp_capturer *capturer);
};

/* The result holds until the next is taken. */
struct usp_capture usp_capture_take(struct usp_remote_capturer *reader,
                                    struct usp_capture_steps steps, uint64_t thread_pointer);
