#include "walk/unseen_vdso.h"

#include "walk/improvise.h"
#include "walk/landing.h"

#include <string.h>

bool usp_is_unseen_vdso(const struct usp_mapping *mapping)
{
    return mapping && !strcmp(mapping->module->identity.path, "[vdso]") &&
           !usp_module_open(mapping->module);
}

/* i386's frame for SA_SIGINFO has a signal's number, then a pointer to what follows the next. */
static int32_t context_offset(const struct usp_snapshot *snapshot, uint64_t sp)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t word = arch->word_size;
    uint64_t info;
    if (arch != &usp_arch_i386 ||
        (usp_memory_read(&snapshot->memory, sp + word, word, &info) && info == sp + 3 * word))
        return arch->signal_frames[0].context_offset;
    return arch->signal_frames[1].context_offset + arch->word_size;
}

/* __kernel_vsyscall pushes ecx, edx and ebp. libc reaches it through the thread's header. */
static bool is_in_system_call_stub(const struct usp_snapshot *snapshot, uint64_t sp,
                                   struct usp_row *row)
{
    enum {
        WORD = 4,
        ALL_PUSHED = 3 * WORD
    };
    static const uint8_t call[] = {0x65, 0xff, 0x15, 0x10, 0, 0, 0}; /* call *%gs:0x10 */
    for (int pushed = 0; pushed <= ALL_PUSHED; pushed += WORD) {
        uint64_t address;
        usp_memory_read(&snapshot->memory, sp + (uint64_t)pushed, WORD, &address);
        if (!usp_snapshot_code_is(snapshot, address - sizeof call,
                                  (struct usp_bytes){call, sizeof call}))
            continue;
        *row = usp_row_near_entry(snapshot->arch, pushed);
        if (pushed == ALL_PUSHED)
            row->rules.registers[snapshot->arch->fp] = usp_saved_at(-ALL_PUSHED - WORD);
        return true;
    }
    return false;
}

/* arm's keeps no frame pointer. libc calls it through a pointer, and it pushes LR first of all. */
static bool finds_arm_caller(const struct usp_snapshot *snapshot,
                             const struct usp_registers *registers, struct usp_row *row)
{
    enum {
        WORD = 4,
        LARGEST_FRAME = 40 * WORD
    };
    const struct usp_arch *arch = snapshot->arch;
    uint64_t link = registers->value[arch->link_register];
    uint64_t callee;
    bool has_link = usp_register_known(registers, arch->link_register) &&
                    usp_landing_at(snapshot, link, &callee) == USP_LANDING_AFTER_CALL && !callee;
    *row = usp_row_near_entry(arch, 0);
    for (int size = WORD; size <= LARGEST_FRAME; size += WORD) {
        uint64_t word;
        usp_memory_read(&snapshot->memory, registers->value[arch->sp] + (uint64_t)size - WORD, WORD,
                        &word);
        if (has_link ? word != link
                     : usp_landing_at(snapshot, word, &callee) != USP_LANDING_AFTER_CALL || callee)
            continue;
        *row = usp_row_near_entry(arch, size);
        row->via = USP_VIA_STACK_SEARCH;
        usp_row_lose(row, arch->callee_saved);
        row->rules.registers[arch->ra] = usp_saved_at(-WORD);
        return true;
    }
    return has_link;
}

bool usp_unseen_vdso_row(const struct usp_snapshot *snapshot, const struct usp_stack *stack,
                         const struct usp_registers *registers, struct usp_row *row)
{
    const struct usp_arch *arch = snapshot->arch;
    enum {
        TRAMPOLINE_SIZE = 8
    };
    const struct usp_frame *frame = &stack->frames[stack->count - 1];
    if (frame->is_return_address && frame->via != USP_VIA_REGISTERS) {
        /* The vDSO calls nothing outside itself, so what returns into it is a signal's handler. */
        *row = usp_signal_row(arch, context_offset(snapshot, registers->value[arch->sp]));
        return (arch == &usp_arch_i386 || arch == &usp_arch_aarch64) &&
               usp_space_find(snapshot->space, usp_frame_instruction(frame)) !=
                   usp_space_find(snapshot->space, usp_frame_instruction(frame - 1));
    }
    if (arch == &usp_arch_aarch64) { /* the trampoline itself, after its first instruction */
        *row = usp_signal_row(arch, arch->signal_frames[0].context_offset);
        return usp_register_known(registers, arch->system_call_register) &&
               registers->value[arch->system_call_register] ==
                   (uint64_t)arch->signal_frames[0].sigreturn_number &&
               usp_register_known(registers, arch->link_register) &&
               frame->address - registers->value[arch->link_register] <= TRAMPOLINE_SIZE;
    }
    if (arch == &usp_arch_arm)
        return finds_arm_caller(snapshot, registers, row);
    return arch == &usp_arch_i386 &&
           is_in_system_call_stub(snapshot, registers->value[arch->sp], row);
}
