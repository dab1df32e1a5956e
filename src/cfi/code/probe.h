/*
 * Tries a guess of the frame's state at some instruction, by running ahead from there. A right
 * guess leads to a return with the frame gone, or into known code in the same state. A wrong one
 * leads to a return in mid-frame, a misaligned call, or a caller's register destroyed.
 */
#pragma once

#include "cfi/code/region.h"

enum {
    USP_REFUTED = -1000,
    USP_CONFIRMED = 1000
};

struct usp_probe {
    uint64_t offset;
    uint32_t state;
    bool passes_calls; /* that may not return; otherwise it stops at them */
};

struct usp_verdict {
    int score;            /* from USP_REFUTED to USP_CONFIRMED; 0 says nothing */
    uint32_t known_state; /* of the first known code that it ran into, or 0 */
};

struct usp_verdict usp_probe(struct usp_region *region, struct usp_probe probe);
