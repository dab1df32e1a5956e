/*
 * Leaves generated code that no runtime describes, by following it for as far as it takes. Either
 * it returns, which shows where its return address is, or it jumps back into the native function
 * whose frame it has borrowed.
 */
#pragma once

#include "walk/slow_path.h"

/* Adds the caller of the path's frame, or returns `otherwise` if nothing proves who that is. */
enum usp_end usp_leave_generated_code(struct usp_slow_path *path, enum usp_end otherwise);

/*
 * For a row that is only guessed for the path's frame: whether it may pass over the native caller,
 * or take a stale return address for it.
 */
bool usp_guess_is_unsafe(const struct usp_slow_path *path, const struct usp_row *row);
