#include "arch/arm.h"

#include "base/cursor.h"

#include <elf.h>

static const char *const register_names[USP_ARM_REGISTERS] = {
    "r0", "r1", "r2",  "r3",  "r4",  "r5", "r6", "r7",
    "r8", "r9", "r10", "r11", "r12", "sp", "lr", "pc",
};

/* struct pt_regs in Linux's asm/ptrace.h. perf has the same, less CPSR. */
static const uint8_t registers_in_order[] = {
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, USP_ARM_CPSR,
};

/* struct sigcontext in Linux's asm/sigcontext.h. */
static const uint16_t signal_context[USP_ARM_REGISTERS] = {
    12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60, 64, 68, 72,
};

/*
 * Nearly every ARM instruction has the condition "always" on top, or else is NEON's. Floating-point
 * ones look alike in both sets, and have no vote.
 */
static uint8_t guess_mode(struct usp_bytes code, size_t offset, uint64_t address)
{
    enum {
        REACH = 4
    };
    unsigned voters = 0;
    unsigned votes = 0;
    unsigned votes_ahead = 0; /* the code behind may be another function's */
    for (int i = -REACH; i <= REACH; i++) {
        struct usp_cursor cursor = usp_cursor_at(code, offset + (uint64_t)(int64_t)(4 * i));
        unsigned top = usp_read_u32(&cursor) >> 24;
        unsigned weight = cursor.failed || (top >= 0xec && top <= 0xee) ? 0 : i ? 1 : 2;
        unsigned vote = top >> 4 == 0xe || (top >= 0xf2 && top <= 0xf4) ? weight : 0;
        voters += weight;
        votes += vote;
        votes_ahead += i >= 0 ? vote : 0;
    }
    return address % 4 || 2 * votes < voters || votes_ahead < 2;
}

static bool may_be_in_system_call(const struct usp_registers *registers)
{
    return usp_may_hold_system_call(registers, USP_ARM_R7);
}

const struct usp_arch usp_arch_arm = {
    .name = "arm",
    .uname_machines = (const char *const[]){"arm", "armv[4-8]*l", "armhf", "armel", NULL},
    .elf_machine = EM_ARM,
    .word_size = 4,
    .register_count = USP_ARM_REGISTERS,
    .register_names = register_names,
    .sp = USP_ARM_SP,
    .fp = USP_ARM_R11,
    .pc = USP_ARM_PC,
    .link_register = USP_ARM_LR,
    .result_register = USP_ARM_R0,
    .callee_saved = USP_BIT(USP_ARM_IP) - USP_BIT(USP_ARM_R4),
    .ra = USP_ARM_LR,
    .call_alignment = 8,
    .call_lengths = (const uint8_t[]){4, 2, 0},
    .mode_bit = 1,
    .guess_mode = guess_mode,
    .decode = usp_arm_decode,
    /* bkpt, which traps even where an instruction would be skipped */
    .breakpoints = {{(const uint8_t[]){0x70, 0x00, 0x20, 0xe1}, 4},
                    {(const uint8_t[]){0x00, 0xbe}, 2}},
    .system_call_register = USP_ARM_R7,
    .exit_number = 1,
    .sigsuspend_number = 179,
    /* struct rt_sigframe has a siginfo_t before its struct ucontext; struct sigframe has none. */
    .signal_frames = {{.sigreturn_number = 173, .context_offset = 128 + 20},
                      {.sigreturn_number = 119, .context_offset = 20}},
    .signal_context = signal_context,
    .status_registers = registers_in_order,
    .status_register_count = USP_COUNT(registers_in_order),
    .status_size = 18 * 4,
    .perf_order = {registers_in_order, USP_ARM_REGISTERS},
    .perf_mask = USP_BIT(USP_ARM_REGISTERS) - 1,
    .may_be_in_system_call = may_be_in_system_call,
};
