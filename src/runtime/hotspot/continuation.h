/*
 * Unwinds across the boundary between a virtual thread's frames and those of its carrier thread.
 * After a yield, the virtual thread's older frames stay in the heap until they are thawed.
 */
#pragma once

#include "runtime/hotspot/position.h"

/* Whether the frame is the one that entered a continuation, or a stub that stands in for it. */
bool usp_continuation_starts_at(const struct usp_jvm_walk *walk,
                                const struct usp_position *position);

/*
 * Like usp_position_leave, for such a frame, which must be the stack's last. It marks the boundary,
 * and adds the frames that are still in the heap if they can be read safely.
 */
enum usp_end usp_continuation_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                    struct usp_position *caller);
