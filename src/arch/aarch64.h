/* DWARF's register numbers: "DWARF for the Arm 64-bit Architecture", section 4.1. */
#pragma once

enum usp_aarch64_register {
    USP_X0 = 0,
    USP_X8 = 8,
    USP_X16 = 16,
    USP_X17 = 17,
    USP_X19 = 19,
    USP_X29 = 29,
    USP_X30 = 30,
    USP_AARCH64_SP = 31,
    USP_AARCH64_PC = 32,
    USP_AARCH64_REGISTERS,
};
