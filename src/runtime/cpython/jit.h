/* Unwinds the code that the JIT of Python 3.13 and later makes, which has no unwind tables. */
#pragma once

#include "runtime/interpreter.h"

/* Fills in `walk`, and returns its plug-in. */
struct usp_plugin *usp_cpython_jit_begin_walk(struct usp_jit_walk *walk,
                                              struct usp_interpreter *interpreter,
                                              const struct usp_snapshot *snapshot, size_t first);
