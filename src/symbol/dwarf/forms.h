/* How a value is stored, and what it means (DWARF 5, section 7.5.5). */
#pragma once

#include "base/cursor.h"

/* What a unit's or a line table's header says of the sizes of its values. */
struct usp_dwarf_format {
    uint16_t version;
    uint8_t address_size;
    uint8_t offset_size;
};

/* Values below these are a size in bytes. */
enum usp_dwarf_encoding {
    USP_DWARF_ULEB = 17,
    USP_DWARF_SLEB,
    USP_DWARF_TERMINATED,
    USP_DWARF_BLOCK, /* its length is a LEB128 */
    USP_DWARF_BLOCK1,
    USP_DWARF_BLOCK2,
    USP_DWARF_BLOCK4,
    USP_DWARF_INDEX_AND_OFFSET, /* a LEB128 and four bytes, read as a high half and a low one */
    USP_DWARF_INDIRECT,         /* the form comes with the value */
    USP_DWARF_IMPLICIT,         /* the value is in the abbreviation */
    USP_DWARF_UNKNOWN,
};

enum usp_dwarf_class {
    USP_DWARF_ABSENT,   /* or of no use here */
    USP_DWARF_CONSTANT, /* or an offset in the section that the attribute implies */
    USP_DWARF_ADDRESS,
    USP_DWARF_ADDRESS_INDEX,
    USP_DWARF_ADDRESS_INDEX_AND_OFFSET,
    USP_DWARF_RANGES_INDEX,
    USP_DWARF_STRING, /* the number is a pointer to it */
    USP_DWARF_STRING_INDEX,
    USP_DWARF_STRING_OFFSET,
    USP_DWARF_LINE_STRING_OFFSET,
    USP_DWARF_SUPPLEMENT_STRING_OFFSET,
    USP_DWARF_UNIT_REFERENCE,
    USP_DWARF_FILE_REFERENCE,
    USP_DWARF_SUPPLEMENT_REFERENCE,
};

struct usp_dwarf_form {
    uint8_t encoding;
    uint8_t class;
};

struct usp_dwarf_value {
    uint8_t class;
    uint64_t number;
};

struct usp_dwarf_form usp_dwarf_form(struct usp_dwarf_format format, uint64_t form);

/* Reads the length that starts a table, sets `offset_size`, and splits off the table's rest. */
struct usp_cursor usp_dwarf_split_table(struct usp_cursor *cursor, uint8_t *offset_size);

uint64_t usp_dwarf_read_rare(struct usp_cursor *cursor, uint8_t encoding);

/* A block gives 0. The cursor fails at an encoding whose value is not at this place. */
USP_INLINE uint64_t usp_dwarf_read(struct usp_cursor *cursor, uint8_t encoding)
{
    switch (encoding) {
    case 0:
        return 0;
    case 1:
        return usp_read_u8(cursor);
    case 2:
        return usp_read_u16(cursor);
    case 4:
        return usp_read_u32(cursor);
    case 8:
        return usp_read_u64(cursor);
    case USP_DWARF_ULEB:
        return usp_read_uleb(cursor);
    case USP_DWARF_BLOCK:
        usp_skip(cursor, usp_read_uleb(cursor));
        return 0;
    default: {
        /* Through a copy, so that the caller's cursor can stay in registers. */
        struct usp_cursor copy = *cursor;
        uint64_t number = usp_dwarf_read_rare(&copy, encoding);
        *cursor = copy;
        return number;
    }
    }
}
