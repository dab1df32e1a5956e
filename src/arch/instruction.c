#include "arch/instruction.h"

#include "base/cursor.h"

void usp_instruction_add(struct usp_instruction *instruction, enum usp_operation_kind kind,
                         unsigned value, unsigned base, int64_t offset)
{
    size_t count = 0;
    while (count < USP_MOST_OPERATIONS && instruction->operations[count].kind)
        count++;
    if (count == USP_MOST_OPERATIONS || base == USP_NO_REGISTER || offset != (int32_t)offset ||
        (value == USP_NO_REGISTER && kind != USP_OP_STORE))
        return;
    instruction->operations[count] =
        (struct usp_operation){kind, (uint8_t)value, (uint8_t)base, (int32_t)offset};
    if (kind != USP_OP_STORE && kind != USP_OP_COMPARE && value != USP_LISTED_REGISTERS)
        instruction->clobbered &= ~(1U << value);
}

size_t usp_instruction_spell(const struct usp_instruction *instruction,
                             struct usp_operation operations[USP_MOST_SPELLED_OPERATIONS])
{
    struct usp_operation first = instruction->operations[0];
    bool has_list = first.value == USP_LISTED_REGISTERS;
    size_t count = 0;
    USP_EACH_BIT (number, has_list ? instruction->register_list : 0) {
        first.value = (uint8_t)number;
        operations[count++] = first;
        first.offset += (int32_t)sizeof(uint32_t);
    }
    for (size_t i = has_list; i < USP_MOST_OPERATIONS && instruction->operations[i].kind; i++)
        operations[count++] = instruction->operations[i];
    return count;
}

uint64_t usp_instruction_may_write(const struct usp_arch *arch,
                                   const struct usp_instruction *instruction)
{
    uint64_t written = usp_instruction_clobbers(arch, instruction);
    for (size_t i = 0; i < USP_MOST_OPERATIONS && instruction->operations[i].kind; i++)
        if (instruction->operations[i].kind != USP_OP_STORE &&
            instruction->operations[i].value < USP_MAX_REGISTERS)
            written |= USP_BIT(instruction->operations[i].value);
    return written;
}

static bool moves_sp(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    for (size_t i = 0; i < USP_MOST_OPERATIONS; i++)
        if (instruction->operations[i].kind == USP_OP_SET &&
            instruction->operations[i].value == arch->sp)
            return true;
    return false;
}

void usp_decode_for_flow(const struct usp_arch *arch, struct usp_bytes code, uint64_t address,
                         struct usp_instruction *instruction)
{
    arch->decode(code, address, instruction);
    if (instruction->is_conditional &&
        (instruction->flow != USP_FLOW_NEXT || moves_sp(arch, instruction)))
        *instruction = (struct usp_instruction){.length = instruction->length,
                                                .jumps_ahead = instruction->jumps_ahead,
                                                .target_register = USP_NO_REGISTER};
}

bool usp_instruction_switches_stack(const struct usp_arch *arch,
                                    const struct usp_instruction *instruction)
{
    const struct usp_operation *move = &instruction->operations[0];
    return (instruction->clobbered & USP_BIT(arch->sp)) ||
           ((move->kind == USP_OP_SET || move->kind == USP_OP_ADD) && move->value == arch->sp &&
            move->base != arch->sp && move->base != arch->fp);
}

/* The kind of signal frame whose sigreturn the instruction prepares, or NULL. */
static const struct usp_signal_frame *frame_named_by(const struct usp_arch *arch,
                                                     const struct usp_instruction *instruction)
{
    const struct usp_operation *load = &instruction->operations[0];
    if (load->kind != USP_OP_CONSTANT || load->value != arch->system_call_register || !load->offset)
        return NULL;
    for (size_t i = 0; i < USP_COUNT(arch->signal_frames); i++)
        if (load->offset == arch->signal_frames[i].sigreturn_number)
            return &arch->signal_frames[i];
    return NULL;
}

/* As the trampoline of i386's older kind does first. */
static bool pops_signal_number(const struct usp_arch *arch,
                               const struct usp_instruction *instruction)
{
    const struct usp_operation *pop = &instruction->operations[0];
    return arch == &usp_arch_i386 && pop->kind == USP_OP_LOAD &&
           pop->value == arch->system_call_register && moves_sp(arch, instruction);
}

bool usp_may_start_trampoline(const struct usp_arch *arch, const struct usp_instruction *first)
{
    return frame_named_by(arch, first) || pops_signal_number(arch, first);
}

struct usp_trampoline usp_signal_trampoline(const struct usp_arch *arch, struct usp_bytes code,
                                            uint64_t address)
{
    struct usp_instruction next;
    arch->decode(code, address, &next);
    size_t pop_size = pops_signal_number(arch, &next) ? next.length : 0;
    if (pop_size)
        arch->decode(usp_bytes_from(code, pop_size), address + pop_size, &next);
    const struct usp_signal_frame *frame = frame_named_by(arch, &next);
    if (!frame)
        return (struct usp_trampoline){0};
    size_t size = pop_size + next.length;
    arch->decode(usp_bytes_from(code, size), address + size, &next);
    if (next.flow != USP_FLOW_SYSTEM_CALL)
        return (struct usp_trampoline){0};
    return pop_size ? (struct usp_trampoline){pop_size, frame->context_offset + arch->word_size}
                    : (struct usp_trampoline){size + next.length, frame->context_offset};
}
