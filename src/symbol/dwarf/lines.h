/* The line table of one unit (DWARF 5, section 6.2), as rows that can be searched. */
#pragma once

#include "symbol/dwarf/source_files.h"

/* It holds up to the next row. Columns are not kept, so most rows of the table merge. */
struct usp_dwarf_row {
    uint32_t offset; /* from the start of its sequence */
    uint32_t file;
    uint32_t line;
};

/* The rows of contiguous code: of a section, and so often of one function. */
struct usp_dwarf_sequence {
    struct usp_range addresses;
    const struct usp_dwarf_row *rows;
    /* Searching all the rows would miss the cache at each step, so each bucket has its first. */
    const uint32_t *buckets; /* one more than the addresses need; NULL if there are few rows */
    uint32_t row_count;      /* at least one */
    uint8_t bucket_bits;     /* of an offset, that lie within a bucket */
};

struct usp_dwarf_lines {
    struct usp_range_map ranges; /* the values index `sequences` */
    struct usp_dwarf_sequence *sequences;
    struct usp_dwarf_source_files files;
};

/* Empty if the unit has no readable table, and NULL only if memory ran out. */
struct usp_dwarf_lines *usp_dwarf_lines(struct usp_dwarf_unit *unit);

/* `address` must be in the sequence. */
const struct usp_dwarf_row *usp_dwarf_row_at(const struct usp_dwarf_sequence *sequence,
                                             uint64_t address);
