/*
 * The compact table. Code is cut into blocks of 4 KB. An entry takes three bytes: where in its
 * block a rule starts to hold, and which rule. It holds until the next entry, so a gap between
 * functions has an entry of its own.
 */
#pragma once

#include "rule/rule.h"

enum {
    USP_TABLE_BLOCK_BITS = 12,
    USP_TABLE_RULE_BITS = 12,
    USP_TABLE_MAX_RULES = 1 << USP_TABLE_RULE_BITS,
    USP_TABLE_ENTRY_SIZE = 3,
    USP_TABLE_PADDING = 1, /* lets the last entry be loaded as four bytes */
    USP_TABLE_MOST_BOUNDED = 16384,
};

/* BPF's verifier must see a bound on each index, so its tables stop at USP_TABLE_MOST_BOUNDED. */
#ifndef USP_TABLE_BOUNDED
#define USP_TABLE_BOUNDED(index) (index)
#endif

/* Every list of rules starts with these. */
enum {
    USP_RULE_INDEX_NONE,
    USP_RULE_INDEX_SLOW,
    USP_RULE_INDEX_DAMAGED
};

struct usp_table {
    uint64_t base;          /* the address of the first entry */
    const uint32_t *blocks; /* block_count + 1 numbers: how many entries precede each block */
    const uint8_t *entries; /* offset in the block << USP_TABLE_RULE_BITS | rule index */
    uint32_t block_count;
};

USP_INLINE uint32_t usp_table_entry(const struct usp_table *table, uint32_t index)
{
    uint32_t entry;
    size_t offset = (size_t)USP_TABLE_BOUNDED(index) * USP_TABLE_ENTRY_SIZE;
    __builtin_memcpy(&entry, table->entries + offset, sizeof entry);
    return entry & 0xffffff;
}

/* The index of the rule that holds at `address`. */
USP_INLINE uint32_t usp_table_lookup(const struct usp_table *table, uint64_t address)
{
    uint64_t block = (address - table->base) >> USP_TABLE_BLOCK_BITS;
    if (block >= table->block_count)
        return USP_RULE_INDEX_NONE;
    uint32_t offset = (uint32_t)(address - table->base) % (1 << USP_TABLE_BLOCK_BITS);
    uint32_t low = table->blocks[block];
    uint32_t high = table->blocks[block + 1];
    /* A block has at most one entry a byte. */
    for (unsigned round = 0; round <= USP_TABLE_BLOCK_BITS && low < high; round++) {
        uint32_t middle = (low + high) / 2;
        if (usp_table_entry(table, middle) >> USP_TABLE_RULE_BITS <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    /* This may be the last entry of an earlier block. The first block has one at offset 0. */
    return usp_table_entry(table, low - 1) % USP_TABLE_MAX_RULES;
}
