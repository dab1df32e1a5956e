/*
 * Reads the deoptimisation data of optimised code. It has an entry for each exit to the
 * interpreter: first the eager ones, which a failed check jumps to, and then the lazy ones. When
 * code is thrown away while it waits for a call, V8 changes the return address to that call's lazy
 * exit.
 */
#pragma once

#include "runtime/v8/heap.h"

/* Indexes that count from the layout's inlinings_index. */
enum {
    USP_V8_EXITS_START = 1,
    USP_V8_EAGER_COUNT,
    USP_V8_LAZY_COUNT,
    USP_V8_FIRST_ENTRY,
};

/* The items of an entry. */
enum {
    USP_V8_ENTRY_TRANSLATION = 1,
    USP_V8_ENTRY_PC,
    USP_V8_ENTRY_ITEMS,
};

static inline int32_t usp_v8_deopt_number(const struct usp_v8 *v8, uint64_t data, int64_t index)
{
    return usp_v8_small_integer(
        usp_v8_item(v8, data, (int32_t)(v8->layout.inlinings_index + index)));
}

static inline int32_t usp_v8_deopt_entry(const struct usp_v8 *v8, uint64_t data, int64_t entry,
                                         int item)
{
    return usp_v8_deopt_number(v8, data, USP_V8_FIRST_ENTRY + entry * USP_V8_ENTRY_ITEMS + item);
}
