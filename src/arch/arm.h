/* 32-bit arm, and what the decoders of its two instruction sets share. */
#pragma once

#include "arch/arm_registers.h"
#include "arch/instruction.h"

/* A load or store of one register, of two, or of a list. */
struct usp_arm_access {
    unsigned base;
    int32_t offset;   /* unsigned, as it is encoded */
    bool adds;        /* or subtracts the offset */
    bool is_indexed;  /* the offset counts for the access itself, and not only afterwards */
    bool writes_back; /* to the base */
    bool loads;
};

/* Takes the mode bit, and hands Thumb code on. */
void usp_arm_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out);
void usp_thumb_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out);

void usp_arm_clobber(unsigned number, struct usp_instruction *out);
/* to = from + offset */
void usp_arm_describe_set(unsigned to, unsigned from, int64_t offset, struct usp_instruction *out);
/* bx, or with `links` blx */
void usp_arm_describe_exchange(unsigned number, bool links, struct usp_instruction *out);
/* `second` is USP_NO_REGISTER unless it moves two words. */
void usp_arm_describe_words(const struct usp_arm_access *access, unsigned first, unsigned second,
                            struct usp_instruction *out);
/* These two have the same encoding in both sets, with Thumb's first halfword on top. */
void usp_arm_describe_list(uint32_t word, struct usp_instruction *out);
void usp_arm_describe_coprocessor(uint32_t word, int pc_distance, struct usp_instruction *out);
/* The instruction reads `size` bytes at that distance from itself. */
void usp_arm_note_data(int64_t distance, size_t size, struct usp_instruction *out);
