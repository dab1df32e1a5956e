/* The plug-in that takes a walk through a JVM's frames. */
#pragma once

#include "runtime/hotspot/position.h"

/* Fills in `walk`, and returns its plug-in. */
struct usp_plugin *usp_jvm_begin_walk(struct usp_jvm_walk *walk, struct usp_jvm *jvm,
                                      const struct usp_moment *moment);
