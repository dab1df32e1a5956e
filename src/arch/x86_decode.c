/* Reduces x86 instructions, which Zydis decodes, to their effect on the stack. */
#include "arch/i386.h"
#include "arch/instruction.h"
#include "arch/x86_64.h"
#include "base/cursor.h"

#include <Zydis/Zydis.h>

struct dialect {
    ZydisMachineMode mode;
    ZydisStackWidth stack_width;
    int word;
    /* Zydis has the general registers in the order of their encoding. */
    ZydisRegister first_register;
    struct usp_register_order order;
    uint8_t sp;
    uint8_t fp;
    ZydisRegister table_base; /* through which a PLT reaches its slots */
};

static const struct dialect long_mode = {
    ZYDIS_MACHINE_MODE_LONG_64,
    ZYDIS_STACK_WIDTH_64,
    8,
    ZYDIS_REGISTER_RAX,
    {(const uint8_t[]){USP_RAX, USP_RCX, USP_RDX, USP_RBX, USP_RSP, USP_RBP, USP_RSI, USP_RDI,
                       USP_R8, USP_R9, USP_R10, USP_R11, USP_R12, USP_R13, USP_R14, USP_R15},
     16},
    USP_RSP,
    USP_RBP,
    ZYDIS_REGISTER_RIP,
};

static const struct dialect protected_mode = {
    ZYDIS_MACHINE_MODE_LEGACY_32,
    ZYDIS_STACK_WIDTH_32,
    4,
    ZYDIS_REGISTER_EAX,
    {(const uint8_t[]){USP_EAX, USP_ECX, USP_EDX, USP_EBX, USP_ESP, USP_EBP, USP_ESI, USP_EDI}, 8},
    USP_ESP,
    USP_EBP,
    ZYDIS_REGISTER_EBX,
};

struct decoded {
    const struct dialect *dialect;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The DWARF number of a whole general register. */
static uint8_t number_of(const struct dialect *dialect, ZydisRegister reg)
{
    size_t index = (size_t)reg - dialect->first_register;
    return index < dialect->order.count ? dialect->order.numbers[index] : USP_NO_REGISTER;
}

static uint8_t whole_register(const struct dialect *dialect, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(dialect, operand->reg.value)
                                                        : USP_NO_REGISTER;
}

static uint8_t enclosing_register(const struct dialect *dialect, const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return USP_NO_REGISTER;
    return number_of(dialect, ZydisRegisterGetLargestEnclosing(dialect->mode, operand->reg.value));
}

/* The register of an operand of the form offset(%register). */
static uint8_t base_register(const struct dialect *dialect, const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return USP_NO_REGISTER;
    return number_of(dialect, operand->mem.base);
}

static void describe_move(const struct decoded *in, struct usp_instruction *out)
{
    const struct dialect *dialect = in->dialect;
    const ZydisDecodedOperand *to = &in->operands[0];
    const ZydisDecodedOperand *from = &in->operands[1];
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        usp_instruction_add(out, USP_OP_STORE, whole_register(dialect, from),
                            base_register(dialect, to), to->mem.disp.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
        usp_instruction_add(out, USP_OP_LOAD, whole_register(dialect, to),
                            base_register(dialect, from), from->mem.disp.value);
    else if (from->type == ZYDIS_OPERAND_TYPE_REGISTER)
        usp_instruction_add(out, USP_OP_SET, whole_register(dialect, to),
                            whole_register(dialect, from), 0);
    else if (to->size >= 32)
        usp_instruction_add(out, USP_OP_CONSTANT, enclosing_register(dialect, to), 0,
                            from->imm.value.s);
}

static void describe_push(const struct dialect *dialect, uint8_t value, struct usp_instruction *out)
{
    usp_instruction_add(out, USP_OP_STORE, value, dialect->sp, -dialect->word);
    usp_instruction_add(out, USP_OP_SET, dialect->sp, dialect->sp, -dialect->word);
}

static void describe_pop(const struct dialect *dialect, uint8_t value, struct usp_instruction *out)
{
    usp_instruction_add(out, USP_OP_LOAD, value, dialect->sp, 0);
    if (value != dialect->sp)
        usp_instruction_add(out, USP_OP_SET, dialect->sp, dialect->sp, dialect->word);
}

static void describe_data(const struct decoded *in, struct usp_instruction *out)
{
    const struct dialect *dialect = in->dialect;
    const ZydisDecodedOperand *second = &in->operands[1];
    uint8_t first = whole_register(dialect, &in->operands[0]);
    ZydisMnemonic mnemonic = in->instruction.mnemonic;
    if (in->instruction.operand_width == 16) /* even push and pop have such a form */
        return;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return describe_move(in, out);
    case ZYDIS_MNEMONIC_LEA:
        return usp_instruction_add(out, USP_OP_SET, first, base_register(dialect, second),
                                   second->mem.disp.value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            usp_instruction_add(out, USP_OP_SET, first, first,
                                mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s
                                                               : -second->imm.value.s);
        return;
    case ZYDIS_MNEMONIC_XOR:
        first = enclosing_register(dialect, &in->operands[0]);
        if (in->operands[0].size >= 32 && first == enclosing_register(dialect, second))
            usp_instruction_add(out, USP_OP_CONSTANT, first, 0, 0);
        return;
    case ZYDIS_MNEMONIC_CMP:
        return usp_instruction_add(out, USP_OP_COMPARE, first, whole_register(dialect, second), 0);
    case ZYDIS_MNEMONIC_PUSH:
        return describe_push(dialect, first, out);
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return describe_push(dialect, USP_NO_REGISTER, out);
    case ZYDIS_MNEMONIC_POP:
        return describe_pop(dialect, first, out);
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return describe_pop(dialect, USP_NO_REGISTER, out);
    case ZYDIS_MNEMONIC_LEAVE:
        usp_instruction_add(out, USP_OP_SET, dialect->sp, dialect->fp, 0);
        return describe_pop(dialect, dialect->fp, out);
    default:
        return;
    }
}

/* For 256 and 65,536 bytes, gcc zeroes a part of the register. */
static uint8_t alignment_bits_of(const struct decoded *in)
{
    const ZydisDecodedOperand *to = &in->operands[0];
    const ZydisDecodedOperand *from = &in->operands[1];
    ZydisMnemonic mnemonic = in->instruction.mnemonic;
    bool is_immediate = from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (mnemonic == ZYDIS_MNEMONIC_AND && is_immediate && from->imm.value.s < 0 &&
        to->size == 8 * in->dialect->word && __builtin_popcountll(-from->imm.value.u) == 1)
        return (uint8_t)__builtin_ctzll(from->imm.value.u);
    bool zeroes = mnemonic == ZYDIS_MNEMONIC_MOV ? is_immediate && !from->imm.value.u
                  : mnemonic == ZYDIS_MNEMONIC_XOR
                      ? from->type == to->type && from->reg.value == to->reg.value
                      : false;
    return zeroes && to->size <= 16 ? (uint8_t)to->size : 0;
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
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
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
    const struct dialect *dialect = in->dialect;
    const ZydisDecodedOperand *operand = &in->operands[0];
    uint64_t next = address + out->length;
    out->clobbered &= ~(1U << dialect->sp);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        out->target = next + operand->imm.value.u;
    out->target_register = whole_register(dialect, operand);
    out->through_fixed_slot =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
        (operand->mem.base == dialect->table_base || operand->mem.base == ZYDIS_REGISTER_NONE);
    out->taken_if_equal = in->instruction.mnemonic == ZYDIS_MNEMONIC_JZ;
    out->taken_if_unequal = in->instruction.mnemonic == ZYDIS_MNEMONIC_JNZ;
    if (out->flow == USP_FLOW_CALL && out->target == next) { /* only reads the PC */
        out->flow = USP_FLOW_NEXT;
        describe_push(dialect, USP_NO_REGISTER, out);
    }
}

/* For i386, GNU as aligns code with instructions that move a register to itself. */
static bool is_padding(const struct decoded *in)
{
    const ZydisDecodedOperand *to = &in->operands[0];
    const ZydisDecodedOperand *from = &in->operands[1];
    switch (in->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_INT3:
        return true;
    case ZYDIS_MNEMONIC_LEA:
        return whole_register(in->dialect, to) != USP_NO_REGISTER && !from->mem.disp.value &&
               whole_register(in->dialect, to) == base_register(in->dialect, from);
    default:
        return false;
    }
}

static void decode(const struct dialect *dialect, struct usp_bytes code, uint64_t address,
                   struct usp_instruction *out)
{
    *out = (struct usp_instruction){
        .length = 1, .flow = USP_FLOW_STOP, .target_register = USP_NO_REGISTER};
    ZydisDecoder decoder;
    struct decoded in;
    in.dialect = dialect;
    ZydisDecoderInit(&decoder, dialect->mode, dialect->stack_width);
    /* Linkers fill with zeros too, and "add %al,(%rax)" would swallow a byte of what follows. */
    bool is_zeros = code.size >= 2 && !code.data[0] && !code.data[1];
    out->is_padding = code.size && !code.data[0];
    if (is_zeros || !code.size ||
        !ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, code.data, code.size, &in.instruction, in.operands)))
        return;
    out->length = in.instruction.length;
    out->flow = flow_of(&in.instruction);
    out->is_padding = is_padding(&in);
    for (unsigned i = 0; i < in.instruction.operand_count; i++) {
        uint8_t written = in.operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
                              ? enclosing_register(dialect, &in.operands[i])
                              : USP_NO_REGISTER;
        if (written != USP_NO_REGISTER)
            out->clobbered |= 1U << written;
    }
    if (out->flow == USP_FLOW_NEXT) {
        describe_data(&in, out);
        if (out->clobbered & 1U << dialect->sp)
            out->alignment_bits = alignment_bits_of(&in);
    } else if (out->flow == USP_FLOW_SYSTEM_CALL) {
        out->clobbered = (out->clobbered & ~(1U << dialect->sp)) | 1U << dialect->order.numbers[0];
    } else if (out->flow == USP_FLOW_RETURN) {
        out->clobbered = 0;
        if (in.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            out->released = (uint16_t)in.operands[0].imm.value.u;
    } else if (out->flow != USP_FLOW_STOP) {
        describe_transfer(&in, address, out);
    }
}

void usp_x86_64_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    decode(&long_mode, code, address, out);
}

/* The thunk's result is at once moved on to the GOT, by an add with a 32-bit immediate. */
static void note_thunk(struct usp_bytes sequel, struct usp_instruction *call)
{
    enum {
        ADD_TO_EAX = 0x05,
        ADD_TO_REGISTER = 0x81,
        DIRECT = 0xc0
    };
    struct usp_cursor code = usp_cursor_over(sequel);
    uint8_t opcode = usp_read_u8(&code);
    unsigned index = opcode == ADD_TO_EAX ? 0 : usp_read_u8(&code) - (unsigned)DIRECT;
    call->only_reads_pc = (opcode == ADD_TO_EAX || opcode == ADD_TO_REGISTER) &&
                          index < protected_mode.order.count &&
                          protected_mode.order.numbers[index] != USP_ESP;
    if (call->only_reads_pc)
        call->clobbered = 1U << protected_mode.order.numbers[index];
}

void usp_i386_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    decode(&protected_mode, code, address, out);
    if (out->flow == USP_FLOW_CALL && out->target)
        note_thunk(usp_bytes_from(code, out->length), out);
}
