/* See CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md. */
#include "runtime/cpython/lines.h"

#include "base/cursor.h"

enum {
    CODE_UNIT = 2,
    NO_LINE_3_10 = -128,
    /* The forms of an entry, from 3.11. */
    FIRST_ONE_LINE = 10,
    NO_COLUMNS = 13,
    LONG_FORM = 14,
    STARTS_ENTRY = 0x80,
};

/* Each entry is two deltas: to the bytecode offset where a line starts, and to its number. */
static uint32_t line_in_3_9(struct usp_cursor *table, uint32_t line, int64_t offset)
{
    while (usp_cursor_left(table) && (offset -= usp_read_u8(table)) >= 0)
        line += (uint32_t)usp_read_signed(table, 1);
    return line;
}

/* Each entry is the length of a range of bytecode, and the delta to that range's line. */
static uint32_t line_in_3_10(struct usp_cursor *table, uint32_t line, int64_t offset)
{
    while (usp_cursor_left(table) && offset >= 0) {
        offset -= usp_read_u8(table);
        int64_t step = usp_read_signed(table, 1);
        line += step == NO_LINE_3_10 ? 0 : (uint32_t)step;
    }
    return line;
}

static uint32_t read_signed_varint(struct usp_cursor *table)
{
    enum {
        BITS = 6,
        MORE = 1 << BITS
    };
    uint32_t value = 0;
    uint8_t byte = MORE;
    for (unsigned shift = 0; (byte & MORE) && shift < 32; shift += BITS) {
        byte = usp_read_u8(table);
        value |= (uint32_t)(byte % MORE) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static uint32_t line_in_3_11(struct usp_cursor *table, uint32_t line, int64_t offset)
{
    while (usp_cursor_left(table) && offset >= 0) {
        uint8_t byte = usp_read_u8(table);
        if (!(byte & STARTS_ENTRY)) /* this byte belongs to the columns */
            continue;
        unsigned form = byte >> 3 & 0xf;
        offset -= (int64_t)((byte & 7) + 1) * CODE_UNIT;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_signed_varint(table);
        else if (form >= FIRST_ONE_LINE && form < NO_COLUMNS)
            line += form - FIRST_ONE_LINE;
    }
    return line;
}

uint32_t usp_cpython_line(const struct usp_cpython_lines *lines, int32_t position)
{
    struct usp_cursor table = usp_cursor_over(lines->table);
    uint32_t line = lines->minor == 9 ? line_in_3_9(&table, lines->first_line, position)
                    : lines->minor == 10
                        ? line_in_3_10(&table, lines->first_line, (int64_t)position * CODE_UNIT)
                        : line_in_3_11(&table, lines->first_line, position);
    return line ?: lines->first_line; /* a module starts on line 0 */
}
