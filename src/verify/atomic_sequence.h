/* A store-exclusive fails after any trap, so a thread that is stepped would retry for ever. */
#pragma once

#include "arch/arch.h"

/*
 * Lets a stopped thread run from its load-exclusive to the end of the sequence, and returns when it
 * has a new stop to be waited for. False, with nothing done, if the sequence has no near end.
 */
bool usp_run_atomic_sequence(const struct usp_arch *arch, int32_t tid,
                             const struct usp_registers *registers);
