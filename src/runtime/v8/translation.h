/*
 * Decodes V8's translations. A translation lists the interpreter frames that optimised code stands
 * for at one deoptimisation point.
 */
#pragma once

#include "base/common.h"

struct usp_v8_virtual_frame {
    int32_t literal;         /* the index of the literal that is its SharedFunctionInfo */
    int32_t bytecode_offset; /* negative for a builtin, or at the function's entry */
};

/*
 * Returns the frames of the translation at `start` as an stb_ds array, outermost first. Each
 * operation takes one from `budget`. The array is empty if the data is damaged or the budget runs
 * out.
 */
struct usp_v8_virtual_frame *usp_v8_translate(struct usp_bytes translations, uint64_t start,
                                              size_t *budget);
