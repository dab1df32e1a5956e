/*
 * Finds an unwind rule by following a routine's instructions from its start to an address, as is
 * done for native code without CFI. This is for code that never returns in the usual way, so that
 * looking ahead fails: the interpreter, adapters, and stubs that throw.
 */
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/rule.h"

enum usp_entry_kind {
    USP_ENTERED_BY_CALL,
    USP_ENTERED_BY_THROW,
    USP_ENTERED_TO_INTERPRET, /* with a method and the caller's SP in registers */
    USP_ENTERED_INTERPRETING, /* with a complete interpreted frame */
};

enum usp_entry_kind usp_entry_kind_of(const struct usp_blob *blob,
                                      const struct usp_routine *routine);

/* With `prefers_slots`, a value that is in both a register and the stack is read from the stack. */
struct usp_jvm_rule usp_jvm_rule_from_start(const struct usp_jvm *jvm, struct usp_blob *blob,
                                            uint64_t pc, bool prefers_slots);
