/*
 * Decides how soon a JVM's samples must be read.
 *
 * A sample that meets only cached code can wait. One that meets new code is lost if the JVM ends
 * first, or frees code. Engines wait for a fixed share of the time since the runtime was last calm,
 * so the more samples meet new code, the nearer to the present this keeps that time.
 */
#pragma once

#include "runtime/hotspot/jvm.h"

/* Call this after each walk that has met Java frames. */
void usp_jvm_urgency_note_walk(struct usp_jvm *jvm);
