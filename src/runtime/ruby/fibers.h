/* A fiber has a stack of its own, whose first frame no unwind rule marks. */
#pragma once

#include "runtime/runtime.h"

/* Ends the stack at the root, if it has ended short only because it had reached a fiber's. */
void usp_ruby_end_at_fiber(const struct usp_runtime *runtime, size_t first,
                           struct usp_stack *stack);
