/* Recognises the root of a fiber's native stack, which no unwind rule marks as outermost. */
#pragma once

#include "runtime/runtime.h"

/* If the walk failed only because it reached a fiber's first frame, marks that as the root. */
void usp_ruby_end_at_fiber(const struct usp_runtime *runtime, size_t first,
                           struct usp_stack *stack);
