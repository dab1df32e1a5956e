/* The plug-in that unwinds V8's frames. They all have a frame pointer, once they are built. */
#pragma once

#include "runtime/v8/frames.h"

/* Fills in `walk`, and returns its plug-in. */
struct usp_plugin *usp_v8_begin_walk(struct usp_v8_walk *walk, struct usp_v8 *v8,
                                     const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment);
