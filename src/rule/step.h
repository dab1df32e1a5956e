/* The fast path's one step from a frame to its caller. It declines what it cannot do exactly. */
#pragma once

#include "rule/memory.h"
#include "rule/rule.h"

struct usp_step_state {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    bool fp_known;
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
    uint64_t ra_slot = cfa + (uint64_t)(int64_t)rule->ra_offset;
    if (USP_UNLIKELY(cfa <= state->sp || ra_slot < state->sp))
        return USP_STEP_DECLINED;

    uint64_t return_address;
    if (USP_UNLIKELY(!usp_memory_read(memory, ra_slot, word_size, &return_address)))
        return USP_STEP_UNREADABLE;
    if (rule->fp != USP_RULE_FP_SAME) {
        /* Compilers leave the rule in place after the pop, when FP already is the caller's. */
        uint64_t fp_slot = cfa + (uint64_t)(int64_t)rule->fp_offset;
        uint64_t fp;
        if (fp_slot >= state->sp || rule->fp == USP_RULE_FP_RED_ZONE) {
            state->fp_known = usp_memory_read(memory, fp_slot, word_size, &fp);
            state->fp = fp;
        }
    }
    state->pc = return_address;
    state->sp = cfa;
    return USP_STEPPED;
}
