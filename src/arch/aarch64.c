#include "arch/aarch64.h"

#include "arch/arm.h"
#include "arch/instruction.h"

#include <elf.h>

static const char *const register_names[USP_AARCH64_REGISTERS] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",
};

/* clang-format off */
/* enum perf_event_arm_regs in Linux's asm/perf_regs.h. struct user_pt_regs starts likewise. */
static const uint8_t registers_in_order[] = {
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
    17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
    [33 ... 45] = USP_NO_REGISTER, USP_VECTOR_GRANULES,
};

/* perf_reg_value in Linux's arch/arm64/kernel/perf_regs.c. */
static const uint8_t compat_perf_registers[] = {
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
    [16 ... 29] = USP_NO_REGISTER, USP_ARM_LR, USP_ARM_SP, USP_ARM_PC,
};
/* clang-format on */

/* struct sigcontext in Linux's asm/sigcontext.h. */
static const uint16_t signal_context[USP_AARCH64_REGISTERS] = {
    8,   16,  24,  32,  40,  48,  56,  64,  72,  80,  88,  96,  104, 112, 120, 128, 136,
    144, 152, 160, 168, 176, 184, 192, 200, 208, 216, 224, 232, 240, 248, 256, 264,
};

static bool may_be_in_system_call(const struct usp_registers *registers)
{
    return usp_may_hold_system_call(registers, USP_X8);
}

const struct usp_arch usp_arch_aarch64 = {
    .name = "aarch64",
    .uname_machines = (const char *const[]){"aarch64", "arm64", NULL},
    .compat = &usp_arch_arm,
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .register_count = USP_AARCH64_REGISTERS,
    .register_names = register_names,
    .sp = USP_AARCH64_SP,
    .fp = USP_X29,
    .pc = USP_AARCH64_PC,
    .link_register = USP_X30,
    .result_register = USP_X0,
    .callee_saved = USP_BIT(USP_X30) - USP_BIT(USP_X19),
    .ra = USP_X30,
    .call_alignment = 16,
    .call_lengths = (const uint8_t[]){4, 0},
    .has_frame_records = true,
    .signs_return_addresses = true,
    .has_scalable_vectors = true,
    .throws_by_overwriting = true,
    .decode = usp_aarch64_decode,
    .breakpoints = {{(const uint8_t[]){0x00, 0x00, 0x20, 0xd4}, 4}}, /* brk #0 */
    .system_call_register = USP_X8,
    .exit_number = 93,
    .sigsuspend_number = 133,
    /* struct rt_sigframe: a siginfo_t, then a struct ucontext. */
    .signal_frames = {{.sigreturn_number = 139, .context_offset = 128 + 176}},
    .signal_context = signal_context,
    .status_registers = registers_in_order,
    .status_register_count = USP_AARCH64_REGISTERS,
    .status_size = 34 * 8,
    .perf_order = {registers_in_order, USP_COUNT(registers_in_order)},
    .compat_perf_order = {compat_perf_registers, USP_COUNT(compat_perf_registers)},
    .perf_mask = USP_BIT(USP_AARCH64_REGISTERS) - 1,
    .may_be_in_system_call = may_be_in_system_call,
};
