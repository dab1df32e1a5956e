/* The record that an explained walk keeps of each step. */
#pragma once

#include "arch/arch.h"
#include "cfi/row.h"

/* How a walk left one frame, or tried to. */
struct usp_walk_step {
    struct usp_registers registers; /* the frame's own */
    bool has_row;
    bool was_overruled; /* the row led to no caller */
    struct usp_row row;
};
