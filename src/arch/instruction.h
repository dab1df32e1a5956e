/* A machine instruction, reduced to what bears on the stack and on where control goes next. */
#pragma once

#include "arch/arch.h"

enum usp_flow {
    USP_FLOW_NEXT,
    USP_FLOW_CALL,
    USP_FLOW_JUMP,
    USP_FLOW_BRANCH, /* a jump, or the next instruction */
    USP_FLOW_RETURN,
    USP_FLOW_SYSTEM_CALL,
    USP_FLOW_STOP, /* a trap, or no instruction at all */
};

enum usp_operation_kind {
    USP_OP_NONE,
    USP_OP_SET,      /* value = base + offset */
    USP_OP_CONSTANT, /* value = offset */
    USP_OP_LOAD,     /* value = *(base + offset) */
    USP_OP_STORE,    /* *(base + offset) = value, which may be USP_NO_REGISTER */
    USP_OP_COMPARE,  /* value with base, for the branch that comes next */
};

/* `value` and `base` are registers. Only operations on whole words are described. */
struct usp_operation {
    uint8_t kind; /* enum usp_operation_kind */
    uint8_t value;
    uint8_t base;
    int32_t offset;
};

enum {
    USP_MOST_OPERATIONS = 2,
    USP_LONGEST_INSTRUCTION = 15
};

struct usp_instruction {
    uint64_t target;    /* of a direct call, jump or branch; else 0 */
    uint32_t clobbered; /* registers that change in ways that `operations` do not describe */
    uint8_t length;
    uint8_t flow;            /* enum usp_flow */
    uint8_t target_register; /* of an indirect jump, or USP_NO_REGISTER */
    bool is_padding : 1;
    bool through_fixed_slot : 1; /* an indirect jump as in a PLT, which is no switch */
    bool taken_if_equal : 1;
    bool taken_if_unequal : 1;
    /* In order. A call's push and a return's pop are not among them. */
    struct usp_operation operations[USP_MOST_OPERATIONS];
};

/* Whether SP gets a value that comes from neither SP nor FP. */
bool usp_instruction_switches_stack(const struct usp_arch *arch,
                                    const struct usp_instruction *instruction);

/* The size of the code if it is a signal's return trampoline; else 0. */
size_t usp_signal_trampoline_size(const struct usp_arch *arch, struct usp_bytes code);

void usp_x86_64_decode(struct usp_bytes code, uint64_t address,
                       struct usp_instruction *instruction);
