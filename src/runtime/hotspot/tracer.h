/*
 * Follows a routine from its start to an address, as for native code without CFI. This is for code
 * that never returns in the usual way: the interpreter, adapters, and stubs that throw.
 */
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/place.h"

enum usp_entrance {
    USP_ENTERED_BY_CALL,
    USP_ENTERED_BY_THROW,
    USP_ENTERED_TO_INTERPRET, /* with a method and the caller's SP in registers */
    USP_ENTERED_INTERPRETING, /* with a whole interpreted frame */
};

enum usp_entrance usp_entrance_of(const struct usp_blob *blob, const struct usp_routine *routine);

struct usp_exit usp_trace_exit(const struct usp_jvm *jvm, struct usp_blob *blob, uint64_t pc,
                               bool prefers_slots);
