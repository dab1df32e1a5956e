/* Where a virtual thread's frames end and its carrier's begin. */
#pragma once

#include "runtime/hotspot/position.h"

/* Whether the frame is the one that entered a continuation, or a stub that stands in for it. */
bool usp_continuation_starts_at(const struct usp_jvm_walk *walk,
                                const struct usp_position *position);

/*
 * As usp_position_leave for such a frame, which is the stack's last. It marks the boundary, and
 * adds the frames that wait in the heap if they can be read safely.
 */
enum usp_end usp_continuation_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                    struct usp_position *caller);
