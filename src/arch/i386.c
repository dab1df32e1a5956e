#include "arch/i386.h"

#include "arch/instruction.h"

#include <elf.h>

static const char *const register_names[USP_I386_REGISTERS] = {
    "eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip",
};

/* enum perf_event_x86_regs in Linux's asm/perf_regs.h. */
const uint8_t usp_i386_perf_registers[USP_I386_REGISTERS] = {
    USP_EAX, USP_EBX, USP_ECX, USP_EDX, USP_ESI, USP_EDI, USP_EBP, USP_ESP, USP_EIP,
};

/* struct user_regs_struct in Linux's asm/user_32.h. */
#define HOLE USP_NO_REGISTER
static const uint8_t status_registers[] = {
    USP_EBX, USP_ECX, USP_EDX, USP_ESI, USP_EDI, USP_EBP, USP_EAX, HOLE,
    HOLE,    HOLE,    HOLE,    HOLE,    USP_EIP, HOLE,    HOLE,    USP_ESP,
};

/* struct sigcontext_32 in Linux's asm/sigcontext.h. */
static const uint16_t signal_context[USP_I386_REGISTERS] = {
    [USP_EDI] = 16, [USP_ESI] = 20, [USP_EBP] = 24, [USP_ESP] = 28, [USP_EBX] = 32,
    [USP_EDX] = 36, [USP_ECX] = 40, [USP_EAX] = 44, [USP_EIP] = 56,
};

/* Until a system call has a result, the kernel keeps -ENOSYS in its place. */
static bool may_be_in_system_call(const struct usp_registers *registers)
{
    enum {
        NO_RESULT_YET = -38
    };
    return !usp_register_known(registers, USP_EAX) ||
           (int32_t)registers->value[USP_EAX] == NO_RESULT_YET;
}

const struct usp_arch usp_arch_i386 = {
    .name = "i386",
    .uname_machines = (const char *const[]){"i[3-6]86", "x86", NULL},
    .elf_machine = EM_386,
    .word_size = 4,
    .register_count = USP_I386_REGISTERS,
    .register_names = register_names,
    .sp = USP_ESP,
    .fp = USP_EBP,
    .pc = USP_EIP,
    .link_register = USP_NO_REGISTER,
    .result_register = USP_EAX,
    .callee_saved = USP_BIT(USP_EBX) | USP_BIT(USP_EBP) | USP_BIT(USP_ESI) | USP_BIT(USP_EDI),
    .ra = USP_EIP,
    .call_alignment = 16,
    .call_lengths = (const uint8_t[]){5, 2, 6, 3, 7, 4, 8, 0},
    .has_frame_records = true,
    .throws_by_overwriting = true,
    .decode = usp_i386_decode,
    .breakpoints = {{(const uint8_t[]){0xcc}, 1}},
    .breakpoint_advance = 1,
    .system_call_register = USP_EAX,
    .exit_number = 1,
    .sigsuspend_number = 179,
    /* struct rt_sigframe_ia32 and struct sigframe_ia32 in Linux's asm/sigframe.h. */
    .signal_frames = {{.sigreturn_number = 173, .context_offset = 12 + 128 + 20},
                      {.sigreturn_number = 119, .context_offset = 0}},
    .signal_context = signal_context,
    .status_registers = status_registers,
    .status_register_count = USP_COUNT(status_registers),
    .status_size = 17 * 4,
    .perf_order = {usp_i386_perf_registers, USP_I386_REGISTERS},
    .perf_mask = 0x1ff,
    .may_be_in_system_call = may_be_in_system_call,
};
