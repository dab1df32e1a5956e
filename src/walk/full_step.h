/* The slow path's step: applies a full row to every register. */
#pragma once

#include "cfi/row.h"
#include "rule/memory.h"
#include "walk/stack.h"

struct usp_full_state {
    struct usp_registers registers;
    uint64_t beyond_copy;  /* registers that are unknown because the stack copy ends too soon */
    uint64_t address_mask; /* takes the signature off a return address */
};

/*
 * Turns `state` into the caller's and returns USP_END_NOT_YET, or says why it cannot. `bias` is
 * the module's run-time address less its file address. Whether SP advanced is not judged.
 */
enum usp_end usp_full_step(const struct usp_arch *arch, const struct usp_row *row, uint64_t bias,
                           const struct usp_memory *memory, struct usp_full_state *state);

/* Why `address` could not be read. */
enum usp_end usp_end_for_unreadable(const struct usp_memory *memory, uint64_t address);
