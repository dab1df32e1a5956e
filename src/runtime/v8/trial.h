/*
 * Checks the layout of a V8 whose release is not known against the running process. No function is
 * named until the layout has passed, and a table of positions is used only if it fits its code.
 */
#pragma once

#include "runtime/v8/frames.h"

/*
 * Tries to reach a verdict from the scripts of the frames from `fp` outwards, and tells the user
 * how the trial stands. This empties the caches of functions and code.
 */
void usp_v8_trial_continue(const struct usp_v8_walk *walk, uint64_t fp);
