/* Fields of the fixed-width instructions of aarch64 and arm. */
#pragma once

#include "base/common.h"

/* From bit `high` down to bit `low`, as the manuals write them. */
static inline uint32_t usp_field(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & ((2U << (high - low)) - 1);
}

static inline bool usp_flag(uint32_t word, unsigned bit)
{
    return word >> bit & 1;
}

static inline int64_t usp_signed_field(uint32_t word, unsigned high, unsigned low)
{
    return (int64_t)usp_field(word, high, low) -
           ((int64_t)usp_flag(word, high) << (high - low + 1));
}

/* A32's: a byte, rotated right by twice the four bits above it. */
static inline uint32_t usp_rotated_immediate(uint32_t word)
{
    unsigned rotation = 2 * usp_field(word, 11, 8);
    uint32_t byte = usp_field(word, 7, 0);
    return byte >> rotation | byte << (-rotation & 31);
}
