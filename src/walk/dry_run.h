/*
 * Runs a frame's code ahead on paper, with the values that its registers and memory have. Unlike
 * cfi/code/lookahead.h it can follow pointers, but its result holds for this snapshot alone.
 */
#pragma once

#include "walk/snapshot.h"

enum {
    USP_MOST_DRY_STORES = 48
};

struct usp_dry_run {
    struct usp_registers registers; /* the PC has the mode bit */
    struct usp_dry_store {
        uint64_t address;
        uint64_t value;
        bool is_known;
    } stores[USP_MOST_DRY_STORES];
    size_t store_count;
    bool has_switched; /* SP has been given a value that comes from neither SP nor FP */
};

/*
 * Runs `instruction`, which is at the PC, and passes a branch by. Returns false at a call or a
 * trap, or if the next instruction's address is unknown.
 */
bool usp_dry_run_step(const struct usp_arch *arch, const struct usp_memory *memory,
                      const struct usp_instruction *instruction, struct usp_dry_run *run);

/* Goes where a function returns to that is entered at the PC. Returns false if that is unknown. */
bool usp_dry_run_return(const struct usp_arch *arch, const struct usp_memory *memory,
                        struct usp_dry_run *run);
