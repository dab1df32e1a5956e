/* An input that is compressed with zstd as a whole, as systemd stores cores. */
#pragma once

#include "input/input.h"

bool usp_input_is_zstd(struct usp_input *input);

/*
 * Replaces the input with what it holds, mapped. If only the start of that can be had, `damage`
 * says why. Returns false if there is nothing.
 */
bool usp_input_expand_zstd(struct usp_input *input, struct usp_error *damage);
