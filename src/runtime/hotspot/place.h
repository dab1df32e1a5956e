/* Where the caller's PC, SP and FP are, as seen from a frame of generated code. */
#pragma once

#include "base/common.h"

enum {
    USP_EXIT_ANCHOR = 63 /* as the base of a place */
};

/* Where a value is, in terms of the frame's registers. A zeroed one is nowhere. */
struct usp_place {
    int32_t offset : 24;
    uint32_t base : 6;
    bool is_known : 1;
    bool is_loaded : 1; /* *(base + offset), and not base + offset */
};

static inline struct usp_place usp_place_at(unsigned base, int64_t offset, bool is_loaded)
{
    struct usp_place place = {(int32_t)offset, base, true, is_loaded};
    return place.offset == offset ? place : (struct usp_place){0};
}

/* A caller that has a frame pointer does without its SP, and one that has none without its FP. */
struct usp_exit {
    struct usp_place pc;
    struct usp_place sp;
    struct usp_place fp;
    struct usp_place method; /* of the frame itself, if the interpreter runs it */
    struct usp_place anchor; /* a saved pointer into the frame, where no register has one */
};
