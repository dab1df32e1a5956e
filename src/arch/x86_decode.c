/* Reduces x86 instructions, which Zydis decodes, to their effect on the stack. */
#include "arch/instruction.h"
#include "arch/x86_64.h"

#include <Zydis/Zydis.h>

enum {
    WORD = 8
};

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The DWARF number of a whole general register. Zydis has them in the order of their encoding. */
static uint8_t number_of(ZydisRegister reg)
{
    static const uint8_t numbers[] = {USP_RAX, USP_RCX, USP_RDX, USP_RBX, USP_RSP, USP_RBP,
                                      USP_RSI, USP_RDI, USP_R8,  USP_R9,  USP_R10, USP_R11,
                                      USP_R12, USP_R13, USP_R14, USP_R15};
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15
               ? numbers[reg - ZYDIS_REGISTER_RAX]
               : USP_NO_REGISTER;
}

static uint8_t whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
                                                        : USP_NO_REGISTER;
}

static uint8_t enclosing_register(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return USP_NO_REGISTER;
    return number_of(
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
}

/* The register of an operand of the form offset(%register). */
static uint8_t base_register(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return USP_NO_REGISTER;
    return number_of(operand->mem.base);
}

static void add_operation(struct usp_instruction *out, enum usp_operation_kind kind, uint8_t value,
                          uint8_t base, int64_t offset)
{
    if (base == USP_NO_REGISTER || (value == USP_NO_REGISTER && kind != USP_OP_STORE) ||
        offset != (int32_t)offset)
        return;
    out->operations[out->operations[0].kind != USP_OP_NONE] =
        (struct usp_operation){kind, value, base, (int32_t)offset};
    if (kind != USP_OP_STORE && kind != USP_OP_COMPARE)
        out->clobbered &= ~(1U << value);
}

static void describe_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                          struct usp_instruction *out)
{
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        add_operation(out, USP_OP_STORE, whole_register(from), base_register(to),
                      to->mem.disp.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
        add_operation(out, USP_OP_LOAD, whole_register(to), base_register(from),
                      from->mem.disp.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        add_operation(out, USP_OP_SET, whole_register(to), whole_register(from), 0);
    else if (to->size >= 32)
        add_operation(out, USP_OP_CONSTANT, enclosing_register(to), 0, from->imm.value.s);
}

static void describe_push(uint8_t value, struct usp_instruction *out)
{
    add_operation(out, USP_OP_STORE, value, USP_RSP, -WORD);
    add_operation(out, USP_OP_SET, USP_RSP, USP_RSP, -WORD);
}

static void describe_pop(uint8_t value, struct usp_instruction *out)
{
    add_operation(out, USP_OP_LOAD, value, USP_RSP, 0);
    if (value != USP_RSP)
        add_operation(out, USP_OP_SET, USP_RSP, USP_RSP, WORD);
}

static void describe_data(const struct decoded *in, struct usp_instruction *out)
{
    const ZydisDecodedOperand *first = &in->operands[0];
    const ZydisDecodedOperand *second = &in->operands[1];
    ZydisMnemonic mnemonic = in->instruction.mnemonic;
    if (in->instruction.operand_width == 16) /* even push and pop have such a form */
        return;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return describe_move(first, second, out);
    case ZYDIS_MNEMONIC_LEA:
        return add_operation(out, USP_OP_SET, whole_register(first), base_register(second),
                             second->mem.disp.value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            add_operation(out, USP_OP_SET, whole_register(first), whole_register(first),
                          mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s
                                                         : -second->imm.value.s);
        return;
    case ZYDIS_MNEMONIC_XOR:
        if (first->size >= 32 && enclosing_register(first) == enclosing_register(second))
            add_operation(out, USP_OP_CONSTANT, enclosing_register(first), 0, 0);
        return;
    case ZYDIS_MNEMONIC_CMP:
        return add_operation(out, USP_OP_COMPARE, whole_register(first), whole_register(second), 0);
    case ZYDIS_MNEMONIC_PUSH:
        return describe_push(whole_register(first), out);
    case ZYDIS_MNEMONIC_PUSHFQ:
        return describe_push(USP_NO_REGISTER, out);
    case ZYDIS_MNEMONIC_POP:
        return describe_pop(whole_register(first), out);
    case ZYDIS_MNEMONIC_POPFQ:
        return describe_pop(USP_NO_REGISTER, out);
    case ZYDIS_MNEMONIC_LEAVE:
        add_operation(out, USP_OP_SET, USP_RSP, USP_RBP, WORD);
        return add_operation(out, USP_OP_LOAD, USP_RBP, USP_RBP, 0);
    default:
        return;
    }
}

static enum usp_flow flow_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return USP_FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return USP_FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return USP_FLOW_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return USP_FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return USP_FLOW_STOP;
    case ZYDIS_MNEMONIC_XEND: /* which Zydis counts among the branches */
        return USP_FLOW_NEXT;
    default:
        return instruction->meta.category == ZYDIS_CATEGORY_COND_BR ? USP_FLOW_BRANCH
                                                                    : USP_FLOW_NEXT;
    }
}

static void describe_transfer(const struct decoded *in, uint64_t address,
                              struct usp_instruction *out)
{
    const ZydisDecodedOperand *operand = &in->operands[0];
    uint64_t next = address + out->length;
    out->clobbered &= ~(1U << USP_RSP);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        out->target = next + operand->imm.value.u;
    out->target_register = whole_register(operand);
    out->through_fixed_slot =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP;
    out->taken_if_equal = in->instruction.mnemonic == ZYDIS_MNEMONIC_JZ;
    out->taken_if_unequal = in->instruction.mnemonic == ZYDIS_MNEMONIC_JNZ;
}

void usp_x86_64_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    *out = (struct usp_instruction){
        .length = 1, .flow = USP_FLOW_STOP, .target_register = USP_NO_REGISTER};
    ZydisDecoder decoder;
    struct decoded in;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    /* Linkers fill with zeros too, and "add %al,(%rax)" would swallow a byte of what follows. */
    bool is_zeros = code.size >= 2 && !code.data[0] && !code.data[1];
    out->is_padding = code.size && !code.data[0];
    if (is_zeros || !code.size ||
        !ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code.data, code.size, &in.instruction, in.operands)))
        return;
    out->length = in.instruction.length;
    out->flow = flow_of(&in.instruction);
    out->is_padding = in.instruction.mnemonic == ZYDIS_MNEMONIC_NOP ||
                      in.instruction.mnemonic == ZYDIS_MNEMONIC_INT3;
    for (unsigned i = 0; i < in.instruction.operand_count; i++) {
        uint8_t written = in.operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
                              ? enclosing_register(&in.operands[i])
                              : USP_NO_REGISTER;
        if (written != USP_NO_REGISTER)
            out->clobbered |= 1U << written;
    }
    if (out->flow == USP_FLOW_NEXT)
        describe_data(&in, out);
    else if (out->flow == USP_FLOW_SYSTEM_CALL)
        out->clobbered |= 1U << USP_RAX;
    else if (out->flow == USP_FLOW_RETURN)
        out->clobbered = 0;
    else if (out->flow != USP_FLOW_STOP)
        describe_transfer(&in, address, out);
    if (out->flow == USP_FLOW_CALL &&
        out->target == address + out->length) { /* only reads the PC */
        out->flow = USP_FLOW_NEXT;
        describe_push(USP_NO_REGISTER, out);
    }
}
