/*
 * A core's memory, changed as an input says. Random bytes get past none of a runtime's checks, and
 * no input could guess an address. So each change names a read by its number, and from that read on
 * the memory that it met is different.
 */
#pragma once

#include "input/core/file.h"

enum {
    FUZZ_MOST_CHANGES = 32,
    FUZZ_REMEMBERED_WORDS = 256,
};

/* As it stands in an input. */
struct fuzz_change {
    uint16_t read;   /* modulo the number of reads of a walk without changes */
    uint16_t offset; /* modulo the size of that read */
    uint8_t kind;
    uint8_t value[sizeof(uint64_t)];
} __attribute__((packed));

struct fuzz_tampering {
    const struct usp_core_file *core;
    struct fuzz_change changes[FUZZ_MOST_CHANGES];
    size_t change_count;
    size_t usual_read_count;

    size_t read_count;
    struct fuzz_patch {
        uint64_t address;
        uint64_t value;
        size_t size;
    } patches[FUZZ_MOST_CHANGES];
    size_t patch_count;
    uint64_t words[FUZZ_REMEMBERED_WORDS]; /* the first of each of the last reads */
};

/* Returns how many bytes could be read, from the first on. */
size_t fuzz_tampered_read(void *tampering, uint64_t address, size_t size, void *out);
