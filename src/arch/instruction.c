#include "arch/instruction.h"

#include "base/cursor.h"

bool usp_instruction_switches_stack(const struct usp_arch *arch,
                                    const struct usp_instruction *instruction)
{
    const struct usp_operation *move = &instruction->operations[0];
    return (instruction->clobbered & USP_BIT(arch->sp)) ||
           (move->kind == USP_OP_SET && move->value == arch->sp && move->base != arch->sp &&
            move->base != arch->fp);
}

size_t usp_signal_trampoline_size(const struct usp_arch *arch, struct usp_bytes code)
{
    struct usp_instruction first;
    struct usp_instruction second;
    arch->decode(code, 0, &first);
    const struct usp_operation *load = &first.operations[0];
    if (load->kind != USP_OP_CONSTANT || load->value != arch->system_call_register ||
        load->offset != arch->sigreturn_number)
        return 0;
    arch->decode(usp_slice(code, first.length, code.size - first.length), 0, &second);
    return second.flow == USP_FLOW_SYSTEM_CALL ? first.length + second.length : 0;
}
