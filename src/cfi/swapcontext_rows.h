/*
 * On x86, glibc's swapcontext loads the other context's SP some instructions before it pushes that
 * context's return address. Its CFI says that the address is on top of the stack all along, and a
 * stale one may be. So these rows are kept from the fast path, and the slow path knows what to do.
 */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

/* The address after swapcontext's load of SP; 0 if the object does not export that function. */
uint64_t usp_swapcontext_tail(const struct usp_object *object);

struct usp_swapcontext_splitter {
    const struct usp_arch *arch;
    uint64_t tail_start;
    usp_row_visitor *visit;
    void *context;
};

/* A visitor that takes a splitter. */
bool usp_split_swapcontext_row(void *splitter, const struct usp_row *row);
