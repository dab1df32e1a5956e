/* A thread at one instant: all that a source gives the walker. */
#pragma once

#include "arch/instruction.h"
#include "rule/memory.h"
#include "walk/space.h"

struct usp_snapshot {
    const struct usp_arch *arch;
    const struct usp_space *space;
    struct usp_registers registers;
    struct usp_memory memory;
    bool in_system_call;
    /* Reads as much as it can of code that no file holds, maybe some time later. May be NULL. */
    size_t (*read_code)(void *context, uint64_t address, size_t size, void *out);
    void *code_context;
};

/* Up to `size` bytes of mapped code, in its file or else in `buffer`. None if it cannot be read. */
struct usp_bytes usp_snapshot_code(const struct usp_snapshot *snapshot, uint64_t address,
                                   size_t size, uint8_t *buffer);
struct usp_instruction usp_snapshot_instruction(const struct usp_snapshot *snapshot,
                                                uint64_t address);

/* Whether the mapping holds code that was made at run time. */
bool usp_mapping_is_generated(const struct usp_mapping *mapping);
