/* Moments at which a frame's rule holds, but what it leads to is no caller. */
#pragma once

#include "walk/rule_cache.h"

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

/* For one that is leaving, if all that is left is to add a register to SP: a row for the catcher.
 */
bool usp_row_of_catcher(const struct usp_snapshot *snapshot, const struct usp_registers *registers,
                        const struct usp_row *row, struct usp_row *found);

/* On arm it unwinds the thrower's saved registers in place, which shows in the saved SP. */
bool usp_throw_has_unwound_frame(const struct usp_snapshot *snapshot,
                                 const struct usp_registers *registers, const struct usp_row *row);

/*
 * swapcontext has moved to the other stack, and has yet to push the address that it returns to,
 * though the first frame's `row` says that it is there.
 */
bool usp_is_entering_context(const struct usp_snapshot *snapshot, const struct usp_row *row);

/* For a row that saves the link register above its CFA. False if it leads to no caller. */
bool usp_mend_misplaced_cfa(const struct usp_arch *arch, struct usp_row *row);

/* A thread is born in its parent's code, and runs it until it has looked at clone's result. */
bool usp_is_newborn_thread(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot);

/* Whether the code at `address` ends the thread, as follows the call that a new thread starts with.
 */
bool usp_ends_thread(const struct usp_snapshot *snapshot, uint64_t address);
/* As is i386's thunk for reading the PC, which _start's CFI covers and calls a root. */
bool usp_is_about_to_return(const struct usp_snapshot *snapshot);
