/* The fast path's one step from a frame to its caller. It declines what it cannot do exactly. */
#pragma once

#include "rule/memory.h"
#include "rule/rule.h"

enum {
    /* A rule that can switch stacks, and raises SP by more than this, has done so. */
    USP_LARGEST_FRAME_ON_SWITCH = 4096
};

struct usp_step_state {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint64_t link;
    uint64_t address_mask; /* takes the signature off a return address */
    bool fp_known;
    bool link_known; /* only in a frame that is making no call */
};

enum usp_step_result {
    USP_STEPPED,
    USP_STEP_ROOT,
    USP_STEP_DECLINED,   /* the state is unchanged */
    USP_STEP_UNREADABLE, /* the return address, which lies above SP, is out of reach */
};

USP_INLINE enum usp_step_result usp_step(const struct usp_rule *rule, unsigned word_size,
                                         const struct usp_memory *memory,
                                         struct usp_step_state *state)
{
    uint64_t cfa = (uint64_t)(int64_t)rule->cfa_offset;
    if (rule->ra == USP_RULE_RA_UNDEFINED)
        return USP_STEP_ROOT;
    if (rule->cfa == USP_RULE_SP)
        cfa += state->sp;
    else if (rule->cfa == USP_RULE_FP && state->fp_known)
        cfa += state->fp;
    else
        return USP_STEP_DECLINED;
    /* SP must advance. Where it does not, the slow path tells a switch of stacks from a loop. */
    uint64_t return_address = state->link;
    uint64_t ra_slot = cfa + (uint64_t)(int64_t)rule->ra_offset;
    if (USP_UNLIKELY(rule->ra == USP_RULE_RA_IN_LINK)) {
        if (!state->link_known || cfa < state->sp)
            return USP_STEP_DECLINED;
    } else if (USP_UNLIKELY(cfa <= state->sp || ra_slot < state->sp)) {
        return USP_STEP_DECLINED;
    } else if (USP_UNLIKELY(!usp_memory_read(memory, ra_slot, word_size, &return_address))) {
        return USP_STEP_UNREADABLE;
    }
    if (rule->fp != USP_RULE_FP_SAME) {
        /* Compilers leave the rule in place after the pop, when FP already is the caller's. */
        uint64_t fp_slot = cfa + (uint64_t)(int64_t)rule->fp_offset;
        uint64_t fp;
        if (fp_slot >= state->sp || rule->fp == USP_RULE_FP_RED_ZONE) {
            state->fp_known = usp_memory_read(memory, fp_slot, word_size, &fp);
            state->fp = fp;
        }
    }
    state->pc = return_address & state->address_mask;
    state->link_known = false;
    state->sp = cfa;
    return USP_STEPPED;
}
