/* Tells a function's calls of one callee apart, by what each leaves in the registers. */
#pragma once

#include "walk/snapshot.h"

/* The registers that no way from the function's start to `address` changes. */
uint64_t usp_registers_kept_until(const struct usp_snapshot *snapshot, struct usp_range function,
                                  uint64_t address);

/*
 * `block` is straight code that ends with a call. The snapshot's registers are those after the call
 * has returned, and the callee has kept those in `kept`. True if the block cannot have left them
 * so.
 */
bool usp_call_is_refuted(const struct usp_snapshot *snapshot, struct usp_range block,
                         uint64_t kept);
