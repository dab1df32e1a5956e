/* Says what one of V8's frames is running. */
#pragma once

#include "runtime/v8/code.h"

/* One walk of a stack. */
struct usp_v8_walk {
    struct usp_plugin plugin;
    struct usp_v8 *v8;
    const struct usp_snapshot *snapshot;
    const struct usp_moment *moment;
    uint64_t time_ns; /* of the moment, even if the thread stands still */
    size_t next_captured;
    bool has_met_v8;
};

struct usp_v8_frame {
    const struct usp_frame *frame;
    const struct usp_registers *registers;
    bool is_built;            /* so FP is its own */
    bool is_builtin;          /* its code is in V8's file */
    struct usp_v8_code *code; /* or NULL */
};

/* The type that a frame of no function has in place of a context; 0 if it has none. */
int32_t usp_v8_frame_type(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame);
/* 0 for a builtin that its symbol names best. */
uint32_t usp_v8_frame_info(struct usp_v8_walk *walk, const struct usp_v8_frame *frame);
