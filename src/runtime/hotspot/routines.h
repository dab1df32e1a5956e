/* Splits a blob into routines: the interpreter into codelets, and a buffer into stubs. */
#pragma once

#include "runtime/hotspot/blob.h"

/* Returns the routine at the address. If none is known, returns the whole blob's code and name. */
struct usp_routine usp_routine_at(const struct usp_jvm *jvm, struct usp_blob *blob,
                                  uint64_t address);
