/* The interpreter's frames that optimised code stands for at one of its deoptimisation points. */
#pragma once

#include "base/common.h"

struct usp_v8_virtual_frame {
    int32_t literal;         /* which has its SharedFunctionInfo */
    int32_t bytecode_offset; /* negative for a builtin, or at the function's entry */
};

/*
 * Of the translation that starts at `start`, outermost first. An stb_ds array; empty if it is
 * damaged, or if `budget`, which each operation takes one from, runs out.
 */
struct usp_v8_virtual_frame *usp_v8_translate(struct usp_bytes translations, uint64_t start,
                                              size_t *budget);
