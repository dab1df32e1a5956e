/* An unwind rule for generated code: where a frame has its caller's PC, SP and FP. */
#pragma once

#include "base/common.h"

enum {
    USP_JVM_ANCHOR_BASE = 63 /* as a location's base: the value of the rule's `anchor` */
};

/* Where a value is, relative to one of the frame's registers. A zeroed location is unknown. */
struct usp_jvm_location {
    int32_t offset : 24;
    uint32_t base : 6;
    bool is_known : 1;
    bool is_loaded : 1; /* the value is *(base + offset), and not base + offset */
};

static inline struct usp_jvm_location usp_jvm_location_at(unsigned base, int64_t offset,
                                                          bool is_loaded)
{
    struct usp_jvm_location location = {(int32_t)offset, base, true, is_loaded};
    return location.offset == offset ? location : (struct usp_jvm_location){0};
}

/* A rule may lack `sp` if the caller has a frame pointer, and may lack `fp` if it has none. */
struct usp_jvm_rule {
    struct usp_jvm_location pc;
    struct usp_jvm_location sp;
    struct usp_jvm_location fp;
    struct usp_jvm_location method; /* this frame's own Method, if the frame is interpreted */
    /* A saved pointer into the frame, for when no register has one. */
    struct usp_jvm_location anchor;
    bool is_pc_in_thread; /* `pc` is in the JavaThread, of which a sample has no copy */
};
