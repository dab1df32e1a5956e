/* Shares out the limit on open files, since an engine wants a few descriptors for each thread. */
#pragma once

#include "base/error.h"

/*
 * Raises this process's limit on open files to the hard limit. Fails if that still leaves too few
 * for an engine. Call it before any thread is started.
 */
bool usp_check_descriptors(struct usp_error *error);
/*
 * Whether `fd`, which has just been opened, may be kept open for a sampled thread. Some descriptors
 * are reserved for the target's files, for /proc and for the output.
 */
bool usp_may_keep_descriptor(int fd);
