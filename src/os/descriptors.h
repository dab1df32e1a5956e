/* Descriptors are limited, and an engine wants some for each thread. */
#pragma once

#include "base/error.h"

/*
 * Raises this process's limit to its hard limit. Fails if that leaves an engine too few. Call it
 * before any thread is started.
 */
bool usp_check_descriptors(struct usp_error *error);
/*
 * Whether a descriptor that has just been opened may be kept for a thread. The rest are left for
 * the target's files, for /proc and for the output.
 */
bool usp_may_keep_descriptor(int fd);
