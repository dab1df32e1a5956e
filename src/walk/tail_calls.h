#pragma once

#include "walk/snapshot.h"

/*
 * True only if the code proves that a call to `callee` cannot have made the frame that is at
 * `address`, whether by itself, through a cold part, or through tail calls.
 */
bool usp_call_never_leads_to(const struct usp_snapshot *snapshot, uint64_t callee,
                             uint64_t address);
