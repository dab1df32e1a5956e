/* A thread at one instant: all that a source gives the walker. */
#pragma once

#include "arch/instruction.h"
#include "rule/memory.h"
#include "walk/space.h"
#include "walk/stack.h"

struct usp_snapshot {
    const struct usp_arch *arch;
    const struct usp_space *space;
    struct usp_registers registers;
    struct usp_memory memory;
    struct usp_range own_stack; /* the thread's, as opposed to a fiber's; empty if unknown */
    bool in_system_call;
    uint64_t signature_mask; /* the bits of a return address that sign it; 0 if unknown */
    /* Reads as much as it can of code that no file holds, maybe some time later. May be NULL. */
    size_t (*read_code)(void *context, uint64_t address, size_t size, void *out);
    void *code_context;
    struct usp_plugin *plugin; /* see plugin.h; may be NULL */
};

/* What is left of a return address without its signature. */
uint64_t usp_snapshot_address_mask(const struct usp_snapshot *snapshot);

/*
 * Up to `size` bytes of mapped code, in its file or else in `buffer`. None if it cannot be read.
 * Here and below, an address of code may have the mode bit.
 */
struct usp_bytes usp_snapshot_code(const struct usp_snapshot *snapshot, uint64_t address,
                                   size_t size, uint8_t *buffer);
/* Whether the code there is that one instruction. */
bool usp_snapshot_code_is(const struct usp_snapshot *snapshot, uint64_t address,
                          struct usp_bytes instruction);
struct usp_instruction usp_snapshot_instruction(const struct usp_snapshot *snapshot,
                                                uint64_t address);

struct usp_trampoline usp_snapshot_trampoline(const struct usp_snapshot *snapshot,
                                              uint64_t address);
/* The address at which the frame goes on, with the mode bit. `registers` are its own. */
uint64_t usp_frame_code(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                        const struct usp_registers *registers);

/* The file's segment that holds `address`, unfetched, and where that lies. None without a file. */
struct usp_bytes usp_mapping_code(const struct usp_mapping *mapping, uint64_t address,
                                  uint64_t *start);
/* Whether the mapping holds code that was made at run time. */
bool usp_mapping_is_generated(const struct usp_mapping *mapping);
