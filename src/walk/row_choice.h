/* Which row the slow path steps by: the record, or what stands in for a missing or wrong one. */
#pragma once

#include "walk/slow_path.h"

/*
 * Where the frame is making no call and its record is not to be believed, steps without that.
 * Otherwise it does nothing, and returns USP_END_NOT_YET.
 */
enum usp_end usp_slow_path_doubt(struct usp_slow_path *path);
/* Catches up with the frames that others have added, and adds the last one's caller. */
enum usp_end usp_slow_path_step(struct usp_slow_path *path);
/*
 * A walk whose first frame is at `first` has stopped with `end`. If that was in a switch of
 * contexts, this takes the step that no row could. Returns USP_END_NOT_YET if the walk can go on.
 */
enum usp_end usp_slow_path_reconsider(struct usp_slow_path *path, size_t first, enum usp_end end);
