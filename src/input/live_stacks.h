/* Takes the stacks of a running process's threads, one thread after another. */
#pragma once

#include "base/error.h"
#include "process/raw_profile.h"

/*
 * Returns a profile with one sample for each thread, or NULL if no thread has a stack. `id` may be
 * the id of any thread of the process.
 */
struct usp_raw_profile *usp_live_stacks_collect(int32_t id, struct usp_error *error);
