/*
 * Of a thread that waits, Linux tells only SP and the PC. A frame whose CFA rests on a frame
 * pointer then cannot be left, unless a callee has saved that register.
 */
#pragma once

#include "walk/slow_path.h"

/* See cfi/code/frame_size.h. `address` is of mapped code. The answer is cached. */
struct usp_frame_size usp_frame_size_of(const struct usp_slow_path *path, uint64_t address,
                                        unsigned number);

/*
 * Works out the unknown register that the row's CFA rests on, and sets it in the path's frame.
 * Returns false, and changes nothing, unless exactly one value is possible. `via` is then how the
 * caller was found. `at` must be a copy, as the cache of rows is used.
 */
bool usp_recover_base(struct usp_slow_path *path, const struct usp_cached_row *at,
                      enum usp_via *via);
