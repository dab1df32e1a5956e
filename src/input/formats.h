/* The inputs whose frames are named already. They are told apart by their contents. */
#pragma once

#include "profile/recording.h"

/* Whether `start`, the first USP_INPUT_MOST_PEEKED bytes of a file, is that of such an input. */
bool usp_is_named_profile(struct usp_bytes start);

/*
 * Reads a recording, pprof, `perf script` text, jsonl or folded stacks, gzipped or not. An input
 * that only counts samples gets individual ones, without times, if `lists_samples` is set. Unless
 * the outcome is USP_WHOLE, `error` says why, without naming the file.
 */
enum usp_outcome usp_named_profile_read(struct usp_bytes file, bool lists_samples,
                                        struct usp_profile *profile, struct usp_error *error);
