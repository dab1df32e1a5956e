/*
 * The strategies for finding the unwind rule at an address in generated code. sites.c chooses which
 * of them to try, and in what order.
 */
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/rule.h"

enum usp_jvm_strategy {
    USP_STRATEGY_NONE,
    USP_STRATEGY_FRAME_SIZE, /* the frame size that the blob declares */
    USP_STRATEGY_FRAME_SIZE_AND_PUSH,
    USP_STRATEGY_FRAMELESS,
    USP_STRATEGY_THROWING, /* frameless, with the return address in a dedicated register */
    USP_STRATEGY_FRAME_RECORD,
    USP_STRATEGY_INTERPRETED,
    /* The rest analyse the instructions. */
    USP_STRATEGY_AHEAD,           /* from the frame's PC onwards */
    USP_STRATEGY_LOOP_POLL,       /* see loop_poll.h */
    USP_STRATEGY_FROM_START,      /* from the routine's start to the PC */
    USP_STRATEGY_FROM_START_SLOTS /* the same, but prefers a stack slot to a register */
};

/* The result's `pc` is unknown if the strategy finds no rule. */
struct usp_jvm_rule usp_jvm_rule_by(enum usp_jvm_strategy strategy, const struct usp_jvm *jvm,
                                    struct usp_blob *blob, uint64_t pc);
/*
 * Uses USP_STRATEGY_AHEAD. It also sets `first_point` to the first address reached that has debug
 * information, or to 0.
 */
struct usp_jvm_rule usp_jvm_rule_ahead(const struct usp_jvm *jvm, struct usp_blob *blob,
                                       uint64_t pc, uint64_t *first_point);
