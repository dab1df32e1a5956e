/* Reads folded stacks: one "outer;inner count" on each line. */
#pragma once

#include "profile/recording.h"

/* Whether the first line that is neither blank nor a comment has that form. */
bool usp_is_folded(struct usp_bytes start);

/*
 * The traces that it adds have counts, but no thread, event or end. They get samples, without
 * times, only if `lists_samples` is set. Unless the outcome is USP_WHOLE, `error` says why, without
 * naming the file.
 */
enum usp_outcome usp_folded_read(struct usp_bytes file, bool lists_samples,
                                 struct usp_profile *profile, struct usp_error *error);
