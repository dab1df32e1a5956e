/* A compiled method's debug information: which calls are inlined at an address, and their lines. */
#pragma once

#include "runtime/hotspot/blob.h"

/*
 * Returns the first address at or after `address` that has debug information (a PcDesc, or
 * "point"), or 0. Most return addresses have one.
 */
uint64_t usp_scopes_next(const struct usp_jvm *jvm, const struct usp_blob *blob, uint64_t address);

/* Whether the first points are in order in the code, each with the blob's own method outermost. */
bool usp_scopes_are_sound(const struct usp_jvm *jvm, const struct usp_blob *blob);

/*
 * Returns the info of a frame in a compiled method or a native wrapper, or 0 if a name cannot be
 * read. `reached` is the first point that the frame's code will run to, or 0.
 */
uint32_t usp_scopes_info(struct usp_jvm *jvm, struct usp_blob *blob, const struct usp_frame *frame,
                         uint64_t reached);
