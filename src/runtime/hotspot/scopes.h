/* A compiled method's debug information: which calls are inlined at an address, and their lines. */
#pragma once

#include "runtime/hotspot/blob.h"

/* Whether the method describes that very address, as it does after each call that may block. */
bool usp_scopes_describe(const struct usp_jvm *jvm, const struct usp_blob *blob, uint64_t address);

/* The caption of a frame in a method or a native wrapper; 0 if some name cannot be had. */
uint32_t usp_scopes_caption(struct usp_jvm *jvm, const struct usp_blob *blob,
                            const struct usp_frame *frame);
