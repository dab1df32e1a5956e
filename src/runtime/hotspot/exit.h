/* The way out of a frame of generated code, and the several means of finding it. */
#pragma once

#include "runtime/hotspot/blob.h"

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

enum usp_way {
    USP_WAY_NONE,
    USP_WAY_DECLARED, /* the blob's size of frame */
    USP_WAY_DECLARED_AND_PUSH,
    USP_WAY_FRAMELESS,
    USP_WAY_THROWING, /* frameless, with the return address in a register of its own */
    USP_WAY_FRAME_RECORD,
    USP_WAY_INTERPRETED,
    /* The rest follow the instructions. */
    USP_WAY_AHEAD,       /* from the frame's PC on */
    USP_WAY_TRACED,      /* from its routine's start */
    USP_WAY_TRACED_SLOTS /* the same, but with no trust in registers where a slot will do */
};

/* Its PC is nowhere if that way yields nothing. */
struct usp_exit usp_exit_by(enum usp_way way, const struct usp_jvm *jvm, struct usp_blob *blob,
                            uint64_t pc);
/* USP_WAY_AHEAD, which also gives the first address on the way that the method describes, or 0. */
struct usp_exit usp_exit_ahead(const struct usp_jvm *jvm, struct usp_blob *blob, uint64_t pc,
                               uint64_t *first_point);
