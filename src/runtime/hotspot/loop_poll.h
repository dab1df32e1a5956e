/*
 * The stub that takes a compiled loop to a safepoint. The loop's poll traps, and the JVM's signal
 * handler notes the PC in the JavaThread and resumes in this stub. No call leads there, so the stub
 * makes room for a return address, saves the registers, and only then copies that PC to the stack.
 */
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/rule.h"

bool usp_is_loop_poll_stub(const struct usp_jvm *jvm, const struct usp_blob *blob);
struct usp_jvm_rule usp_loop_poll_rule(const struct usp_jvm *jvm, struct usp_blob *blob,
                                       uint64_t pc);
