/*
 * The one way to read untrusted bytes. A read past the end yields zero and sets `failed` for good,
 * so a parser reads straight down and checks once. Numbers are little-endian.
 */
#pragma once

#include "base/common.h"

#include <string.h>

struct usp_cursor {
    const uint8_t *base;
    const uint8_t *next;
    const uint8_t *end;
    bool failed;
};

USP_INLINE struct usp_cursor usp_cursor_over(struct usp_bytes bytes)
{
    const uint8_t *data = bytes.data ? bytes.data : (const uint8_t *)"";
    return (struct usp_cursor){data, data, data + bytes.size, false};
}

USP_INLINE size_t usp_cursor_left(const struct usp_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

USP_INLINE size_t usp_cursor_offset(const struct usp_cursor *cursor)
{
    return (size_t)(cursor->next - cursor->base);
}

USP_INLINE void usp_cursor_fail(struct usp_cursor *cursor)
{
    cursor->next = cursor->end;
    cursor->failed = true;
}

/* The next `size` bytes, or none. */
USP_INLINE struct usp_bytes usp_read_bytes(struct usp_cursor *cursor, uint64_t size)
{
    if (USP_UNLIKELY(size > usp_cursor_left(cursor))) {
        usp_cursor_fail(cursor);
        return (struct usp_bytes){cursor->end, 0};
    }
    cursor->next += size;
    return (struct usp_bytes){cursor->next - size, size};
}

USP_INLINE void usp_skip(struct usp_cursor *cursor, uint64_t size)
{
    usp_read_bytes(cursor, size);
}

/* Skips `count` items of `size` bytes, safe from overflow, and returns them. */
USP_INLINE struct usp_bytes usp_read_array(struct usp_cursor *cursor, uint64_t count, size_t size)
{
    uint64_t total;
    return usp_read_bytes(cursor, __builtin_mul_overflow(count, size, &total) ? UINT64_MAX : total);
}

USP_INLINE struct usp_cursor usp_cursor_at(struct usp_bytes bytes, uint64_t offset)
{
    struct usp_cursor cursor = usp_cursor_over(bytes);
    usp_skip(&cursor, offset);
    return cursor;
}

/* Splits off the next `size` bytes. Offsets in the part still count from the same base. */
USP_INLINE struct usp_cursor usp_cursor_split(struct usp_cursor *cursor, uint64_t size)
{
    struct usp_bytes part = usp_read_bytes(cursor, size);
    return (struct usp_cursor){cursor->base, part.data, part.data + part.size, cursor->failed};
}

/* `size` bytes at `offset`, or none if they are not all there. */
USP_INLINE struct usp_bytes usp_slice(struct usp_bytes bytes, uint64_t offset, uint64_t size)
{
    struct usp_cursor cursor = usp_cursor_at(bytes, offset);
    return usp_read_bytes(&cursor, size);
}

/* All from `offset` on, or none if that is past the end. */
USP_INLINE struct usp_bytes usp_bytes_from(struct usp_bytes bytes, uint64_t offset)
{
    return usp_slice(bytes, offset, bytes.size - offset);
}

/* As many of the `most` bytes at `offset` as are there. */
USP_INLINE struct usp_bytes usp_slice_up_to(struct usp_bytes bytes, uint64_t offset, uint64_t most)
{
    struct usp_bytes rest = usp_bytes_from(bytes, offset);
    return (struct usp_bytes){rest.data, USP_MIN(rest.size, most)};
}

/* Copies a fixed-layout structure out; it is zeroed on failure. */
USP_INLINE void usp_read_into(struct usp_cursor *cursor, size_t size, void *out)
{
    if (USP_UNLIKELY(size > usp_cursor_left(cursor))) {
        usp_cursor_fail(cursor);
        memset(out, 0, size);
        return;
    }
    memcpy(out, cursor->next, size);
    cursor->next += size;
}

/* An unsigned number of at most 8 bytes. */
USP_INLINE uint64_t usp_read_unsigned(struct usp_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (USP_UNLIKELY(size > sizeof value))
        usp_cursor_fail(cursor);
    else
        usp_read_into(cursor, size, &value);
    return value;
}

/* The one at `offset`, or 0 if it is not all there. */
USP_INLINE uint64_t usp_unsigned_at(struct usp_bytes bytes, uint64_t offset, size_t size)
{
    struct usp_cursor cursor = usp_cursor_at(bytes, offset);
    return usp_read_unsigned(&cursor, size);
}

USP_INLINE uint64_t usp_u64_at(struct usp_bytes bytes, uint64_t offset)
{
    return usp_unsigned_at(bytes, offset, sizeof(uint64_t));
}

/* A signed number of 1 to 8 bytes. */
USP_INLINE int64_t usp_read_signed(struct usp_cursor *cursor, size_t size)
{
    unsigned unused_bits = (64 - 8 * size) & 63;
    return (int64_t)(usp_read_unsigned(cursor, size) << unused_bits) >> unused_bits;
}

USP_INLINE uint8_t usp_read_u8(struct usp_cursor *cursor)
{
    return (uint8_t)usp_read_unsigned(cursor, 1);
}

USP_INLINE uint16_t usp_read_u16(struct usp_cursor *cursor)
{
    return (uint16_t)usp_read_unsigned(cursor, 2);
}

USP_INLINE uint32_t usp_read_u32(struct usp_cursor *cursor)
{
    return (uint32_t)usp_read_unsigned(cursor, 4);
}

USP_INLINE uint64_t usp_read_u64(struct usp_cursor *cursor)
{
    return usp_read_unsigned(cursor, 8);
}

/* Assemblers may pad a LEB128 past the 10 bytes that 64 bits need; longer than this is damage. */
enum {
    USP_LEB128_MAX_BYTES = 16
};

USP_INLINE uint64_t usp_read_leb128(struct usp_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    if (USP_LIKELY(!is_signed && cursor->next < cursor->end && *cursor->next < 0x80))
        return *cursor->next++;
    for (unsigned shift = 0; shift < 7 * USP_LEB128_MAX_BYTES;) {
        uint8_t byte = usp_read_u8(cursor);
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (USP_LIKELY(!(byte & 0x80)))
            return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
    }
    usp_cursor_fail(cursor);
    return 0;
}

USP_INLINE uint64_t usp_read_uleb(struct usp_cursor *cursor)
{
    return usp_read_leb128(cursor, false);
}

USP_INLINE int64_t usp_read_sleb(struct usp_cursor *cursor)
{
    return (int64_t)usp_read_leb128(cursor, true);
}

/* A string whose terminator lies within the bytes, or "". */
USP_INLINE const char *usp_read_string(struct usp_cursor *cursor)
{
    const uint8_t *terminator = memchr(cursor->next, 0, usp_cursor_left(cursor));
    if (!terminator) {
        usp_cursor_fail(cursor);
        return "";
    }
    return (const char *)usp_read_bytes(cursor, (size_t)(terminator - cursor->next) + 1).data;
}
