/* Descriptors are limited, and an engine wants some for each thread. */
#pragma once

#include <stdbool.h>

/* Raises this process's limit as far as its hard limit. */
void usp_allow_many_descriptors(void);
/*
 * Whether a descriptor that has just been opened may be kept for a thread. The rest are left for
 * the target's files, for /proc and for the output.
 */
bool usp_may_keep_descriptor(int fd);
