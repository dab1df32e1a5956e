/* DWARF's register numbers: System V x86-64 psABI, "DWARF Register Number Mapping". */
#pragma once

enum usp_x86_64_register {
    USP_RAX,
    USP_RDX,
    USP_RCX,
    USP_RBX,
    USP_RSI,
    USP_RDI,
    USP_RBP,
    USP_RSP,
    USP_R8,
    USP_R9,
    USP_R10,
    USP_R11,
    USP_R12,
    USP_R13,
    USP_R14,
    USP_R15,
    USP_RIP,
    USP_X86_64_REGISTERS,
};
