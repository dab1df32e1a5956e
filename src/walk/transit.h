/* Where a rule holds but leads to no caller: in a switch of contexts, or at a thread's birth. */
#pragma once

#include "walk/rule_cache.h"

/*
 * swapcontext has moved to the other stack, and has yet to push the address that it returns to,
 * though the first frame's `row` says that it is there.
 */
bool usp_is_entering_context(const struct usp_snapshot *snapshot, const struct usp_row *row);

/*
 * i386's setcontext measures from the context that it loads, but keeps the usual rule for the
 * return address. That rule then takes whatever word lies before the context.
 */
bool usp_row_forgets_context_pc(const struct usp_arch *arch, const struct usp_row *row);

/* For a row that saves the link register above its CFA. False if it leads to no caller. */
bool usp_mend_misplaced_cfa(const struct usp_arch *arch, struct usp_row *row);

/* A thread is born in its parent's code, and runs it until it has looked at clone's result. */
bool usp_is_newborn_thread(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot);

/* Whether the code at `address` ends the thread, as follows the call that a thread starts with. */
bool usp_ends_thread(const struct usp_snapshot *snapshot, uint64_t address);
/* As is i386's thunk for reading the PC, which _start's CFI covers and calls a root. */
bool usp_is_about_to_return(const struct usp_snapshot *snapshot);

/*
 * For a thread that was sampled in the kernel. To enter a signal's handler, arm64 Linux sets SP and
 * PC well before the link register. If it is between the two, this takes the interrupted registers.
 */
void usp_undo_unfinished_signal_entry(struct usp_snapshot *snapshot);
