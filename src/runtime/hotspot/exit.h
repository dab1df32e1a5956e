/* The way out of a frame of generated code, and the several means of finding it. */
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/place.h"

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
