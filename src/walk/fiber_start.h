/*
 * A fiber's first function was never called, so its return address is whatever the library put
 * there. Damage could put the same value in any frame, so the code and the stack must both agree.
 * The starts that an address alone proves are in landing.h.
 */
#pragma once

#include "walk/rule_cache.h"

enum {
    USP_USUAL_THREAD_STACK = 8 << 20
};

/*
 * USP_END_ROOT if `frame` is the first of its stack, USP_END_STACK_COPY_SHORT if too little was
 * copied to tell, and else USP_END_NOT_YET. `row` has led from it to `caller`, whose PC follows no
 * call.
 */
enum usp_end usp_end_at_fiber_start(struct usp_rule_cache *cache,
                                    const struct usp_snapshot *snapshot,
                                    const struct usp_frame *frame, const struct usp_row *row,
                                    const struct usp_registers *caller);

/*
 * Whether `frame`, which returns to a signal's trampoline with that SP, is of a handler that has
 * long returned. QEMU, GNU Pth and libcoro get a fiber onto its stack with a signal that they wait
 * for. The handler only calls setjmp, and the fiber starts with a longjmp into it.
 */
bool usp_is_revived_handler(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                            uint64_t sp, const struct usp_registers *interrupted);
