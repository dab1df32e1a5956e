/*
 * Leaves code that switches between contexts, such as swapcontext or a library of fibers. No row
 * can describe much of it, because the return address is in a saved context and not on the stack.
 *
 * The caller is the context that is being left, for as long as the registers lead to it. After that
 * it is the context that is being entered.
 */
#pragma once

#include "walk/slow_path.h"

/*
 * Adds the caller of the path's frame. Returns USP_END_MID_SWITCH if the frame is switching and the
 * snapshot lacks the context, and `otherwise` if nothing shows a switch.
 */
enum usp_end usp_leave_context_switch(struct usp_slow_path *path, enum usp_end otherwise);
