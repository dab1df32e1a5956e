/* The plug-in that unwinds the frames in a JVM's code cache. */
#pragma once

#include "runtime/hotspot/position.h"

/* Fills in `walk`, and returns its plug-in. */
struct usp_plugin *usp_jvm_begin_walk(struct usp_jvm_walk *walk, struct usp_jvm *jvm,
                                      const struct usp_moment *moment);
