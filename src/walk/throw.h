/* The frame that hands an exception to its catcher, whose saved registers cannot be trusted. */
#pragma once

#include "cfi/row.h"
#include "walk/snapshot.h"

/*
 * libgcc lands an exception by overwriting its own saved registers and return address with those of
 * the frame that catches, then the catcher's return address with its landing pad, and then SP.
 */
enum usp_throw_stage {
    USP_THROW_NONE,
    USP_THROW_OVERWRITING,
    USP_THROW_LEAVING,
};

enum usp_throw_stage usp_throw_stage(const struct usp_snapshot *snapshot, const struct usp_row *row,
                                     const struct usp_frame *frame);
/* For a frame that is overwriting: a row that reads its return address from a copy. */
bool usp_row_of_thrower(const struct usp_snapshot *snapshot, const struct usp_registers *registers,
                        const struct usp_row *row, struct usp_row *found);

/* For one that is leaving, and has only to add a register to SP: a row for the catcher. */
bool usp_row_of_catcher(const struct usp_snapshot *snapshot, const struct usp_registers *registers,
                        const struct usp_row *row, struct usp_row *found);

/* On arm it unwinds the thrower's saved registers in place, which shows in the saved SP. */
bool usp_throw_has_unwound_frame(const struct usp_snapshot *snapshot,
                                 const struct usp_registers *registers, const struct usp_row *row);
