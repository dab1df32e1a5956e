/*
 * LuaJIT's interpreter jumps to a trace, which runs in the interpreter's frame and grows it by an
 * amount that only the runtime knows. So the return address has to be searched for, among those
 * that earlier calls have left in the trace's spill slots.
 *
 * What tells them apart is this. Before it jumps, the host function overwrites the word below its
 * frame, where each of its calls has put a return address. No stale frame therefore leads on to the
 * host's callers.
 */
#pragma once

#include "walk/slow_path.h"

/*
 * The path's frame may run in that of the function around `host`. Returns false unless that
 * function lends its frame in this way, and exactly one place is possible for it.
 */
bool usp_find_borrowed_frame(const struct usp_slow_path *path, uint64_t host, struct usp_row *row);
