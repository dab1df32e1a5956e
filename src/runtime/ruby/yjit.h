/* Unwinds the code that YJIT has compiled, which has no unwind tables and no frame pointer. */
#pragma once

#include "runtime/interpreter.h"

/* Fills in `walk`, and returns its plug-in. */
struct usp_plugin *usp_yjit_begin_walk(struct usp_jit_walk *walk,
                                       struct usp_interpreter *interpreter,
                                       const struct usp_snapshot *snapshot, size_t first);
