/*
 * Reads the jsonl that `report` and `stack` write, also after jq has dropped fields, indented it or
 * made one array of it. See formats.h for the arguments.
 */
#pragma once

#include "profile/recording.h"

bool usp_is_jsonl(struct usp_bytes start);

enum usp_outcome usp_jsonl_read(struct usp_bytes file, bool lists_samples,
                                struct usp_profile *profile, struct usp_error *error);
