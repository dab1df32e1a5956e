#include "arch/x86_64.h"

#include "arch/arch.h"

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

/* The syscall instruction leaves its return address in rcx. */
static bool may_be_in_system_call(const struct usp_registers *registers)
{
    return !usp_register_known(registers, USP_RCX) || registers->value[USP_RCX] == registers->pc;
}

const struct usp_arch usp_arch_x86_64 = {
    .name = "x86-64",
    .uname_machines = (const char *const[]){"x86_64", "amd64", "x86-64", NULL},
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .register_count = USP_X86_64_REGISTERS,
    .register_names = register_names,
    .sp = USP_RSP,
    .fp = USP_RBP,
    .pc = USP_RIP,
    .link_register = USP_NO_REGISTER,
    .callee_saved = USP_BIT(USP_RBX) | USP_BIT(USP_RBP) | USP_BIT(USP_R12) | USP_BIT(USP_R13) |
                    USP_BIT(USP_R14) | USP_BIT(USP_R15),
    .perf_registers = perf_registers,
    .perf_register_count = USP_COUNT(perf_registers),
    .perf_sp = 7,
    .perf_mask = 0xff01ff,
    .may_be_in_system_call = may_be_in_system_call,
};
