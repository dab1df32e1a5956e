#include "runtime/text.h"

#include "base/cursor.h"

#include <unistr.h>

enum {
    LONGEST_CHARACTER = 4,
    REPLACEMENT = 0xfffd,
    /* Python stores a file name's bytes that are not UTF-8 as these surrogates (PEP 383). */
    ESCAPED_BYTES = 0xdc80,
    ESCAPED_BYTE_COUNT = 0x80,
};

static ucs4_t read_character(struct usp_cursor *cursor, size_t unit_size)
{
    ucs4_t character = (ucs4_t)usp_read_unsigned(cursor, unit_size);
    struct usp_cursor ahead = *cursor;
    uint16_t pair[] = {(uint16_t)character, usp_read_u16(&ahead)};
    ucs4_t joined;
    if (unit_size != sizeof *pair || u16_mbtoucr(&joined, pair, USP_COUNT(pair)) != USP_COUNT(pair))
        return character;
    *cursor = ahead;
    return joined;
}

const char *usp_text_of_units(struct usp_frame_infos *infos, struct usp_bytes units,
                              size_t unit_size)
{
    USP_AUTO_FREE uint8_t *text = usp_zalloc(units.size + 1, LONGEST_CHARACTER);
    uint8_t *end = text;
    for (struct usp_cursor cursor = usp_cursor_over(units); usp_cursor_left(&cursor);) {
        ucs4_t character = read_character(&cursor, unit_size);
        int size = character ? u8_uctomb(end, character, LONGEST_CHARACTER) : 0;
        if (size > 0)
            end += size;
        else if (character - ESCAPED_BYTES < ESCAPED_BYTE_COUNT)
            *end++ = (uint8_t)character;
        else
            end += u8_uctomb(end, REPLACEMENT, LONGEST_CHARACTER);
    }
    return usp_frame_infos_text(infos, (const char *)text);
}
