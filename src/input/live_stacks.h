/* The stacks of a running process's threads, taken one after another. */
#pragma once

#include "base/error.h"
#include "process/raw_profile.h"

/* Returns a profile with one sample for each thread, or NULL if there is none. `id` may be any
 * thread's. */
struct usp_raw_profile *usp_live_stacks_collect(int32_t id, struct usp_error *error);
