/*
 * Decompresses an input that is compressed with zstd as a whole, which is how systemd stores cores.
 */
#pragma once

#include "input/input.h"

bool usp_input_is_zstd(struct usp_input *input);

/*
 * Replaces the input with its decompressed contents, mapped. If only their start can be recovered,
 * `damage` says why. Returns false if nothing can.
 */
bool usp_input_expand_zstd(struct usp_input *input, struct usp_error *damage);
