/* Reads folded stacks: one "outer;inner count" on each line. */
#pragma once

#include "profile/recording.h"

/* Whether the first line that is not blank has that form. */
bool usp_is_folded(struct usp_bytes start);

/*
 * Its traces have counts, but no thread, event or end. They get samples, with no times, only if
 * `lists_samples`. Unless all is well, `error` says why; it names no file.
 */
enum usp_outcome usp_folded_read(struct usp_bytes file, bool lists_samples,
                                 struct usp_profile *profile, struct usp_error *error);
