/* Names one V8 frame: its function, its line, and the calls that are inlined there. */
#pragma once

#include "runtime/v8/code.h"

/* One walk of a stack. */
struct usp_v8_walk {
    struct usp_plugin plugin;
    struct usp_v8 *v8;
    const struct usp_snapshot *snapshot;
    const struct usp_moment *moment;
    uint64_t time_ns; /* the sample's time; for a stopped thread, the time when the walk began */
    size_t next_captured;
    bool has_met_v8;
};

struct usp_v8_frame {
    const struct usp_frame *frame;
    const struct usp_registers *registers;
    bool is_built;            /* FP points to this frame, and not to its caller's */
    bool is_builtin;          /* its code is in V8's file */
    struct usp_v8_code *code; /* or NULL */
};

/* Returns the type that a frame without a function has in its context slot, or 0. */
int32_t usp_v8_frame_type(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame);
/* Returns the number of the frame's info, or 0 for a builtin that is best named by its symbol. */
uint32_t usp_v8_frame_info(struct usp_v8_walk *walk, const struct usp_v8_frame *frame);
