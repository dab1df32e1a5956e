/* Copies the registers of a live thread, and the top of its stack. */
#pragma once

#include "arch/arch.h"

enum {
    /* A copy takes about 0.2 microseconds a kilobyte. */
    USP_STACK_COPY_SIZE = 32 << 10
};

struct usp_stack_bytes {
    uint64_t address;
    size_t size;
    uint8_t data[USP_STACK_COPY_SIZE];
};

struct usp_thread_registers {
    const struct usp_arch *arch;
    struct usp_registers values;
    uint64_t signature_mask;
};

/* Reads the registers of a thread in a ptrace stop. Returns false on failure. */
bool usp_registers_of_paused(int32_t tid, struct usp_thread_registers *registers);

/* These copy as much as can be read. The first starts at SP, and the second at any address. */
void usp_copy_stack(int32_t tid, const struct usp_thread_registers *registers,
                    struct usp_stack_bytes *top);
void usp_copy_stack_at(int32_t tid, uint64_t address, struct usp_stack_bytes *bytes);
