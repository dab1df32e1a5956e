#include "runtime/hotspot/loop_poll.h"

#include "arch/instruction.h"
#include "runtime/hotspot/flow_analysis.h"

struct pc_copy {
    uint64_t stored_by; /* the instruction's address, or 0 if there is none */
    struct usp_jvm_location in_thread;
};

/* The stub for a poll at a return has the same name, and stores no return address. */
static struct pc_copy find_pc_copy(const struct usp_jvm *jvm, const struct usp_blob *blob)
{
    struct usp_operation load = {0};
    struct usp_instruction instruction = {.flow = USP_FLOW_NEXT};
    for (struct usp_range rest = blob->code;
         rest.start < rest.end && instruction.flow == USP_FLOW_NEXT;
         rest.start += instruction.length) {
        usp_decode_for_flow(jvm->arch, usp_blob_bytes(blob, rest), rest.start, &instruction);
        struct usp_operation operation = instruction.operations[0];
        if (operation.kind == USP_OP_LOAD)
            load = operation;
        if (load.kind && operation.kind == USP_OP_STORE && operation.value == load.value &&
            operation.base == jvm->arch->fp && operation.offset == USP_JVM_WORD)
            return (struct pc_copy){rest.start, usp_jvm_location_at(load.base, load.offset, true)};
    }
    return (struct pc_copy){0};
}

bool usp_is_loop_poll_stub(const struct usp_jvm *jvm, const struct usp_blob *blob)
{
    return strstr(blob->name, "SafepointBlob") && find_pc_copy(jvm, blob).stored_by;
}

struct usp_jvm_rule usp_loop_poll_rule(const struct usp_jvm *jvm, struct usp_blob *blob,
                                       uint64_t pc)
{
    struct usp_jvm_rule rule = usp_jvm_rule_from_start(jvm, blob, pc, true);
    /* The analysis takes it that a call has pushed a word, which the stub in fact pushes itself. */
    int32_t pushed = (int32_t)usp_pushed_by_call(jvm->arch);
    rule.sp.offset -= pushed;
    rule.pc.offset -= pushed;
    struct pc_copy copy = find_pc_copy(jvm, blob);
    rule.is_pc_in_thread = pc <= copy.stored_by;
    if (rule.is_pc_in_thread)
        rule.pc = copy.in_thread;
    return rule;
}
