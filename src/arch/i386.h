/* DWARF's register numbers: System V i386 psABI, "DWARF Register Number Mapping". */
#pragma once

#include <stdint.h>

enum usp_i386_register {
    USP_EAX,
    USP_ECX,
    USP_EDX,
    USP_EBX,
    USP_ESP,
    USP_EBP,
    USP_ESI,
    USP_EDI,
    USP_EIP,
    USP_I386_REGISTERS,
};

/* The same under a 32-bit and a 64-bit kernel. */
extern const uint8_t usp_i386_perf_registers[USP_I386_REGISTERS];
