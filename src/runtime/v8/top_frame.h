/*
 * A sample can interrupt V8's code before a frame is built or after it is torn down, when FP is
 * still the caller's. This module detects that case from the instructions that follow the PC.
 */
#pragma once

#include "cfi/row.h"
#include "walk/snapshot.h"

/*
 * Returns true if the code at `pc` seems to have no frame, and then fills in the row that leads to
 * its caller. A call before `prologue_end` is taken to call a builtin that builds the frame.
 */
bool usp_v8_lacks_frame(const struct usp_snapshot *snapshot, uint64_t pc, uint64_t prologue_end,
                        struct usp_row *row);
