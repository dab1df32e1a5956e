/* The numbers of 32-bit arm's registers. */
#pragma once

/* "DWARF for the Arm Architecture", section 4.1. */
enum usp_arm_register {
    USP_ARM_R0 = 0,
    USP_ARM_R4 = 4,
    USP_ARM_R7 = 7,
    USP_ARM_R11 = 11,
    USP_ARM_IP = 12,
    USP_ARM_SP = 13,
    USP_ARM_LR = 14,
    USP_ARM_PC = 15,
    USP_ARM_REGISTERS,
    USP_ARM_CPSR = 128, /* which has no DWARF number */
};

enum {
    USP_ARM_CPSR_THUMB = 1 << 5
};
