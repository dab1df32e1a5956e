/* Reads the text that `perf script` prints. See formats.h for the arguments. */
#pragma once

#include "profile/recording.h"

bool usp_is_perf_script(struct usp_bytes start);

/*
 * The text does not say whether a stack is whole, so traces have no end. Nor does it say whether a
 * single id is a thread's or a process's; by default it is the thread's, and is taken for that.
 */
enum usp_outcome usp_perf_script_read(struct usp_bytes file, bool lists_samples,
                                      struct usp_profile *profile, struct usp_error *error);
