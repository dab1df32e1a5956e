#include "arch/x86_64.h"

#include "arch/i386.h"
#include "arch/instruction.h"

#include <elf.h>

static const char *const register_names[USP_X86_64_REGISTERS] = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
};

/* enum perf_event_x86_regs in Linux's asm/perf_regs.h. The holes are the flags and the segments. */
#define HOLE USP_NO_REGISTER
static const uint8_t perf_registers[] = {
    USP_RAX, USP_RBX, USP_RCX, USP_RDX, USP_RSI, USP_RDI, USP_RBP, USP_RSP,
    USP_RIP, HOLE,    HOLE,    HOLE,    HOLE,    HOLE,    HOLE,    HOLE,
    USP_R8,  USP_R9,  USP_R10, USP_R11, USP_R12, USP_R13, USP_R14, USP_R15,
};

/* struct user_regs_struct in Linux's asm/user_64.h. */
static const uint8_t status_registers[] = {
    USP_R15, USP_R14, USP_R13, USP_R12, USP_RBP, USP_RBX, USP_R11, USP_R10, USP_R9, USP_R8,
    USP_RAX, USP_RCX, USP_RDX, USP_RSI, USP_RDI, HOLE,    USP_RIP, HOLE,    HOLE,   USP_RSP,
};

/* struct sigcontext in Linux's asm/sigcontext.h. */
static const uint16_t signal_context[USP_X86_64_REGISTERS] = {
    [USP_R8] = 0,    [USP_R9] = 8,    [USP_R10] = 16, [USP_R11] = 24,  [USP_R12] = 32,
    [USP_R13] = 40,  [USP_R14] = 48,  [USP_R15] = 56, [USP_RDI] = 64,  [USP_RSI] = 72,
    [USP_RBP] = 80,  [USP_RBX] = 88,  [USP_RDX] = 96, [USP_RAX] = 104, [USP_RCX] = 112,
    [USP_RSP] = 120, [USP_RIP] = 128,
};

/* The syscall instruction leaves its return address in rcx. */
static bool may_be_in_system_call(const struct usp_registers *registers)
{
    return !usp_register_known(registers, USP_RCX) || registers->value[USP_RCX] == registers->pc;
}

const struct usp_arch usp_arch_x86_64 = {
    .name = "x86-64",
    .uname_machines = (const char *const[]){"x86_64", "amd64", "x86-64", NULL},
    .compat = &usp_arch_i386,
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .register_count = USP_X86_64_REGISTERS,
    .register_names = register_names,
    .sp = USP_RSP,
    .fp = USP_RBP,
    .pc = USP_RIP,
    .link_register = USP_NO_REGISTER,
    .result_register = USP_RAX,
    .callee_saved = USP_BIT(USP_RBX) | USP_BIT(USP_RBP) | USP_BIT(USP_R12) | USP_BIT(USP_R13) |
                    USP_BIT(USP_R14) | USP_BIT(USP_R15),
    .ra = USP_RIP,
    .call_alignment = 16,
    .call_lengths = (const uint8_t[]){5, 2, 6, 3, 7, 4, 8, 0},
    .has_frame_records = true,
    .throws_by_overwriting = true,
    .breakpoints = {{(const uint8_t[]){0xcc}, 1}},
    .breakpoint_advance = 1,
    .decode = usp_x86_64_decode,
    .system_call_register = USP_RAX,
    .exit_number = 60,
    .sigsuspend_number = 130,
    .signal_frames = {{.sigreturn_number = 15, .context_offset = 40}}, /* in a struct ucontext */
    .signal_context = signal_context,
    .status_registers = status_registers,
    .status_register_count = USP_COUNT(status_registers),
    .status_thread_pointer = 21, /* fs_base */
    .status_size = 27 * 8,
    .perf_order = {perf_registers, USP_COUNT(perf_registers)},
    .compat_perf_order = {usp_i386_perf_registers, USP_I386_REGISTERS},
    .perf_mask = 0xff01ff,
    .may_be_in_system_call = may_be_in_system_call,
};
