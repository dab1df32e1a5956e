/* Glimpses that user space takes of a thread that stands still, and its later looks at an object.
 */
#pragma once

#include "runtime/glimpser.h"
#include "runtime/remote.h"

struct usp_remote_glimpser {
    struct usp_glimpser glimpser;
    const struct usp_remote *remote;
    struct usp_glimpsed *frames; /* stb_ds array */
    struct usp_blocks *blocks;   /* what has been read, during a glimpse; else NULL */
};

/* Each returns whether there is more to do. */
struct usp_glimpse_steps {
    bool (*begin)(struct usp_glimpser *glimpser);
    bool (*step)(struct usp_glimpser *glimpser);
};

/* The result holds until the next is taken. */
struct usp_glimpse usp_glimpse_take(struct usp_remote_glimpser *taker,
                                    struct usp_glimpse_steps steps, uint64_t thread_pointer);
