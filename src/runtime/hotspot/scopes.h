/* A compiled method's debug information: which calls are inlined at an address, and their lines. */
#pragma once

#include "runtime/hotspot/blob.h"

/* The first address from that one on that it describes, as it does after most calls; or 0. */
uint64_t usp_scopes_next(const struct usp_jvm *jvm, const struct usp_blob *blob, uint64_t address);

/*
 * The info of a frame in a method or a native wrapper; 0 if some name cannot be had. `reached`
 * is the first described address that the frame's code runs to, or 0.
 */
uint32_t usp_scopes_info(struct usp_jvm *jvm, const struct usp_blob *blob,
                         const struct usp_frame *frame, uint64_t reached);
