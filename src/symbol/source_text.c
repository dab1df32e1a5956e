#include "symbol/source_text.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"

#include <unictype.h>
#include <unistr.h>

/* From libiberty, which does not install this function's header. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

enum {
    TAB_WIDTH = 8,
    LONGEST_CHARACTER = 4,
    REPLACEMENT = 0xfffd,
    ELLIPSIS = 0x2026,
};

static struct usp_bytes without_byte_order_mark(struct usp_bytes bytes)
{
    size_t size = strlen(USP_BYTE_ORDER_MARK);
    return bytes.size >= size && !memcmp(bytes.data, USP_BYTE_ORDER_MARK, size)
               ? usp_bytes_from(bytes, size)
               : bytes;
}

/* A control of direction would show the rest of the line, or of the screen, in another order. */
static ucs4_t harmless(ucs4_t character)
{
    if (character == '\f' || character == '\v' || character == '\r')
        return ' ';
    return uc_is_cntrl(character) || uc_is_property_bidi_control(character) ? REPLACEMENT
                                                                            : character;
}

static const char *clean_line(const uint8_t *at, const uint8_t *end, struct usp_arena *arena)
{
    uint8_t line[(USP_LONGEST_SOURCE_LINE + TAB_WIDTH + 1) * LONGEST_CHARACTER];
    size_t size = 0;
    for (size_t column = 0; at < end && column < USP_LONGEST_SOURCE_LINE;) {
        ucs4_t character;
        int length = u8_mbtoucr(&character, at, (size_t)(end - at));
        character = length > 0 ? character : *at;
        at += USP_MAX(length, 1);
        size_t count = character == '\t' ? TAB_WIDTH - column % TAB_WIDTH : 1;
        character = character == '\t' ? ' ' : harmless(character);
        for (column += count; count--;)
            size += (size_t)u8_uctomb(line + size, character, LONGEST_CHARACTER);
    }
    if (at < end)
        size += (size_t)u8_uctomb(line + size, ELLIPSIS, LONGEST_CHARACTER);
    while (size && line[size - 1] == ' ')
        size--;
    return size ? usp_arena_string(arena, (const char *)line, size) : "";
}

const char **usp_source_lines(struct usp_bytes bytes, struct usp_arena *arena)
{
    const char **lines = NULL;
    bytes = without_byte_order_mark(bytes);
    if (!bytes.size)
        return NULL;
    int line_end = memchr(bytes.data, '\n', bytes.size) ? '\n' : '\r';
    for (size_t start = 0; start < bytes.size;) {
        const uint8_t *at = bytes.data + start;
        const uint8_t *end = memchr(at, line_end, bytes.size - start) ?: bytes.data + bytes.size;
        arrput(lines, clean_line(at, end, arena));
        start += (size_t)(end - at) + 1;
    }
    return lines;
}

static bool hashes_to(const void *data, size_t size, const struct usp_md5 *md5)
{
    uint32_t digest[sizeof *md5 / sizeof(uint32_t)];
    return !memcmp(md5_buffer(data, size, digest), md5, sizeof *md5);
}

static bool hashes_with_line_ends(struct usp_bytes bytes, bool has_returns,
                                  const struct usp_md5 *md5)
{
    USP_AUTO_FREE uint8_t *text = usp_zalloc(bytes.size + 1, 2);
    size_t size = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] == '\r' && i + 1 < bytes.size && bytes.data[i + 1] == '\n')
            continue;
        if (bytes.data[i] == '\n' && has_returns)
            text[size++] = '\r';
        text[size++] = bytes.data[i];
    }
    return hashes_to(text, size, md5);
}

bool usp_source_has_md5(struct usp_bytes bytes, const struct usp_md5 *md5)
{
    struct usp_bytes text = without_byte_order_mark(bytes);
    return hashes_to(bytes.data, bytes.size, md5) || hashes_with_line_ends(text, false, md5) ||
           hashes_with_line_ends(text, true, md5);
}
