/* YJIT's code has no unwind information, and on x86-64 no frame pointer. */
#pragma once

#include "runtime/interpreter.h"

/* As a kind's `walk`. Tells the interpreter if the innermost Ruby frame is being run by such code.
 */
bool usp_yjit_walk(void *interpreter, struct usp_walker *walker,
                   const struct usp_snapshot *snapshot, const struct usp_moment *moment,
                   struct usp_stack *stack);
