/* Tells whether V8's code has a frame at an instruction that is not a call, by what it does next.
 */
#pragma once

#include "cfi/row.h"
#include "walk/snapshot.h"

/*
 * Returns true, with the way to its caller, if it seems to have none. A call before `prologue_end`
 * is of a builtin that builds the frame for it.
 */
bool usp_v8_lacks_frame(const struct usp_snapshot *snapshot, uint64_t pc, uint64_t prologue_end,
                        struct usp_row *row);
