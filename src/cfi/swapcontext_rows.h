/*
 * On x86, glibc's swapcontext loads the other context's SP some instructions before it pushes that
 * context's return address. Its CFI says that the address is on top of the stack all along, and a
 * stale one may be. So these rows are kept from the fast path, and the slow path knows what to do.
 */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

struct usp_swapcontext {
    uint64_t tail;       /* the address after its load of SP, if the object exports it; or 0 */
    bool may_be_unnamed; /* the object is linked statically, so any function may be it */
};

struct usp_swapcontext usp_find_swapcontext(const struct usp_object *object);
/* The address after the load of SP if `function` is swapcontext, or else 0. */
uint64_t usp_swapcontext_tail(const struct usp_object *object, struct usp_swapcontext found,
                              struct usp_range function);

struct usp_swapcontext_splitter {
    const struct usp_arch *arch;
    uint64_t tail_start;
    usp_row_visitor *visit;
    void *context;
};

/* A visitor that takes a splitter. */
bool usp_split_swapcontext_row(void *splitter, const struct usp_row *row);
