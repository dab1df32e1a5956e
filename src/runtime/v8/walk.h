/* V8's frames all keep the frame pointer, once they are built. */
#pragma once

#include "runtime/v8/code.h"
#include "walk/plugin.h"

struct usp_v8_walk {
    struct usp_plugin plugin;
    struct usp_v8 *v8;
    const struct usp_snapshot *snapshot;
    const struct usp_moment *moment;
    uint64_t time_ns; /* of the moment, even if the thread stands still */
    size_t next_captured;
    bool has_met_v8;
};

/* As a kind's `walk`. */
bool usp_v8_walk(void *state, struct usp_walker *walker, const struct usp_snapshot *snapshot,
                 const struct usp_moment *moment, struct usp_stack *stack);
