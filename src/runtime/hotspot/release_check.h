/*
 * Holds a release that has not been tested to the running process.
 *
 * The tables give offsets, but not what the members mean, and that changes between releases too.
 * Such a JVM is read like the nearest known one, and must pass two checks for as long as it is
 * read: the debug information of each compiled method leads to that method, and stacks lead through
 * real methods to the call stub. A JVM that fails gives no more frames.
 */
#pragma once

#include "runtime/hotspot/blob.h"

/* Starts the checks if the release needs them, and says so in a note. */
void usp_release_check_init(struct usp_jvm *jvm);
/* Adds the release to the reason why a JVM is not understood, unless it is a tested one. */
void usp_release_check_explain(const struct usp_jvm_layout *layout, struct usp_error *error);

/* Whether a blob that was there at the time of the sample may be used. */
bool usp_release_check_blob(struct usp_jvm *jvm, struct usp_blob *blob);
/* Counts how a run of Java frames has ended: USP_END_NOT_YET if it has passed a call stub. */
void usp_release_check_walk(struct usp_jvm *jvm, enum usp_end end);
