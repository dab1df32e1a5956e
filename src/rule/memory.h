/* A target's memory: a copy of its stack, and a way to read the rest where the source has one. */
#pragma once

#include "base/common.h"

#ifdef __bpf__
/* The program has its own, which reads the task that it interrupted. */
struct usp_memory;
USP_INLINE bool usp_memory_read(const struct usp_memory *memory, uint64_t address, size_t size,
                                uint64_t *value);
#else
struct usp_memory {
    uint64_t stack_address;
    struct usp_bytes stack;
    bool (*read)(void *context, uint64_t address, size_t size, void *out); /* or NULL */
    void *context;
    bool reads_only_copies; /* `read` has more of the stack, and nothing else */
    bool lacks_stacks;      /* some were left out of the copies, and may lie at any address */
};

/* Whether what cannot be read was not there for the target either. */
USP_INLINE bool usp_memory_is_whole(const struct usp_memory *memory)
{
    return memory->read && !memory->reads_only_copies;
}

/* Reads a little-endian number of at most 8 bytes. */
USP_INLINE bool usp_memory_read(const struct usp_memory *memory, uint64_t address, size_t size,
                                uint64_t *value)
{
    uint64_t offset = address - memory->stack_address;
    *value = 0;
    if (USP_LIKELY(offset < memory->stack.size && size <= memory->stack.size - offset)) {
        if (USP_LIKELY(size == sizeof *value))
            __builtin_memcpy(value, memory->stack.data + offset, sizeof *value);
        else
            __builtin_memcpy(value, memory->stack.data + offset, size);
        return true;
    }
    return memory->read && memory->read(memory->context, address, size, value);
}
#endif
