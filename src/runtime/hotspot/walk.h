/* The plug-in that takes a walk through a JVM's frames. */
#pragma once

#include "runtime/hotspot/jvm.h"

/* As usp_runtime_walk. */
bool usp_jvm_walk(struct usp_jvm *jvm, struct usp_walker *walker,
                  const struct usp_snapshot *snapshot, const struct usp_moment *moment,
                  struct usp_stack *stack);
