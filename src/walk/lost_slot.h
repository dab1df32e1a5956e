/* Short searches of the stack, for a frame whose rule cannot be followed. */
#pragma once

#include "cfi/row.h"
#include "walk/snapshot.h"
#include "walk/stack.h"

/*
 * OpenSSL's AVX2 hashes move SP as they go, and their rule reads the old SP from just below the new
 * one, which no sample holds. The frame has another copy, higher up.
 *
 * If the row's CFA is a word in the red zone plus a constant, looks for the nearest word above SP
 * that would lead to a call of the frame's function, and makes `found` the row with that CFA.
 */
bool usp_search_lost_slot(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                          const struct usp_registers *registers, const struct usp_row *row,
                          struct usp_row *found);

/*
 * For a wrong row that counts only a few pushes, as in i386's memcpy: makes `found` the row that
 * leads to the nearest return address above SP, if the call before that is of the frame's function.
 */
bool usp_search_moved_slot(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                           const struct usp_registers *registers, const struct usp_row *row,
                           struct usp_row *found);
