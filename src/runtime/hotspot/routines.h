/* The parts of the blobs that hold many: the interpreter's codelets, and the stubs of a buffer. */
#pragma once

#include "runtime/hotspot/blob.h"

/* All of the blob's code, under its own name, if no part of it is known to hold the address. */
struct usp_routine usp_routine_at(const struct usp_jvm *jvm, struct usp_blob *blob,
                                  uint64_t address);
