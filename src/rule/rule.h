/*
 * The compact rule: how to get from a frame to its caller knowing only PC, SP, FP and the link
 * register. It serves all but one row in a thousand. This folder is freestanding, for signal
 * handlers and BPF.
 */
#pragma once

#include "base/common.h"

/* How a frame was found. Recordings hold the names, so these numbers may change. */
enum usp_via {
    USP_VIA_REGISTERS,
    USP_VIA_CFI,
    USP_VIA_SFRAME,
    USP_VIA_EXIDX,
    USP_VIA_COMPACT_UNWIND,
    USP_VIA_PCLNTAB,
    USP_VIA_SIGNAL_FRAME,
    USP_VIA_STACK_SWITCH,
    USP_VIA_KERNEL,
    USP_VIA_RUNTIME,
    USP_VIA_FRAME_ANCHOR,
    USP_VIA_HEAP,
    USP_VIA_BRANCH_RECORD,
    /* From here on no record vouches for the frame, so its return address must follow a call. */
    USP_VIA_CODE_ANALYSIS,
    USP_VIA_FRAME_POINTER,
    USP_VIA_STACK_SEARCH,
    USP_VIA_COUNT,
};

USP_INLINE bool usp_via_is_guess(unsigned via)
{
    return via >= USP_VIA_CODE_ANALYSIS;
}

/* CFI says that the return address is in the link register unless it is told otherwise. */
USP_INLINE bool usp_needs_call(unsigned via, bool is_from_link)
{
    return usp_via_is_guess(via) || (is_from_link && via == USP_VIA_CFI);
}

/* The CFA, or canonical frame address, is the caller's SP. */
enum usp_rule_cfa {
    USP_RULE_NONE,    /* nothing describes this address */
    USP_RULE_SP,      /* CFA = SP + cfa_offset */
    USP_RULE_FP,      /* CFA = FP + cfa_offset */
    USP_RULE_SLOW,    /* the full row is needed */
    USP_RULE_DAMAGED, /* the function's description cannot be read */
};

enum usp_rule_fp {
    USP_RULE_FP_SAME,
    USP_RULE_FP_SAVED,    /* FP = *(CFA + fp_offset), unless that slot has been popped */
    USP_RULE_FP_RED_ZONE, /* FP = *(CFA + fp_offset), which was below SP from the start */
};

enum usp_rule_ra {
    USP_RULE_RA_SAVED,     /* return address = *(CFA + ra_offset) */
    USP_RULE_RA_IN_LINK,   /* return address = the link register; the CFA may then be SP itself */
    USP_RULE_RA_UNDEFINED, /* the thread's first frame */
};

/* Unused fields are zero, so equal rules are equal bytes. */
struct usp_rule {
    int32_t cfa_offset;
    int32_t fp_offset;
    int32_t ra_offset;
    uint8_t cfa; /* enum usp_rule_cfa */
    uint8_t fp;  /* enum usp_rule_fp */
    uint8_t ra;  /* enum usp_rule_ra */
    uint8_t via; /* enum usp_via, for the caller's frame */
};

/* Whether the saved FP has the return address just above it. */
USP_INLINE bool usp_rule_has_frame_record(const struct usp_rule *rule, unsigned word_size)
{
    return rule->fp == USP_RULE_FP_SAVED && rule->ra_offset == (int64_t)rule->fp_offset + word_size;
}
