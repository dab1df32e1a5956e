/* arm's unwind instructions: "Exception Handling ABI for the Arm Architecture" (EHABI). */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

enum {
    USP_EXIDX_ENTRY_SIZE = 8,
    USP_EXIDX_CANNOT_UNWIND = 1,
};

/* Where a word at `address` points, which holds a signed distance in 31 bits. */
static inline uint64_t usp_exidx_target(uint64_t address, uint32_t word)
{
    return (uint32_t)(address + (word & 0x7fffffff) + ((word & 0x40000000) << 1));
}

/*
 * The row of the function's body, from the index entry at `entry`. Returns NULL, or why the entry
 * is damaged. The CFA is undefined if the entry refuses to unwind, or does what no row can say.
 */
const char *usp_exidx_row(const struct usp_object *object, uint64_t entry, struct usp_row *row);
