#include "object/compressed.h"

#include "base/alloc.h"
#include "base/cursor.h"

#include <elf.h>
#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    COMPRESSION_NONE = 0,
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, newer than the elf.h of glibc 2.36 */
    /* The most that each format can expand: a damaged size must not decide an allocation. */
    DEFLATE_MOST_GAIN = 1032,
    ZSTD_MOST_GAIN = 32768,
    /* These keep memory in proportion to the file. Real ones expand less than tenfold. */
    MOST_EXPANSION = 100,
    FREE_EXPANSION = 64 << 20,
};

#define LARGEST_SECTION (UINT64_C(8) << 30)

struct payload {
    uint32_t compression;
    uint64_t expanded_size;
    struct usp_bytes bytes;
    bool is_too_large;
};

size_t usp_section_size_limit(const struct usp_object *object)
{
    return USP_MIN(FREE_EXPANSION + (uint64_t)MOST_EXPANSION * object->image.size, LARGEST_SECTION);
}

static struct payload payload_of(const struct usp_object *object, const struct usp_section *section)
{
    if (!section->compressed)
        return (struct payload){COMPRESSION_NONE, section->bytes.size, section->bytes, false};
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_fetch(object, usp_slice_up_to(section->bytes, 0, sizeof(Elf64_Chdr))));
    struct payload payload = {.compression = usp_read_u32(&cursor)};
    if (!memcmp(&payload.compression, "ZLIB", 4)) {
        payload.compression = ELFCOMPRESS_ZLIB;
        payload.expanded_size = __builtin_bswap64(usp_read_u64(&cursor));
    } else {
        size_t word_size = object->arch->word_size;
        usp_skip(&cursor, word_size - sizeof payload.compression);
        payload.expanded_size = usp_read_unsigned(&cursor, word_size);
        usp_skip(&cursor, word_size);
    }
    if (!cursor.failed)
        payload.bytes = usp_bytes_from(section->bytes, usp_cursor_offset(&cursor));
    uint64_t most_gain = payload.compression == ELFCOMPRESS_ZLIB   ? DEFLATE_MOST_GAIN
                         : payload.compression == COMPRESSION_ZSTD ? ZSTD_MOST_GAIN
                                                                   : 0;
    payload.is_too_large = payload.expanded_size > usp_section_size_limit(object);
    if (payload.is_too_large || payload.expanded_size > payload.bytes.size * most_gain)
        payload.expanded_size = 0;
    return payload;
}

bool usp_section_is_too_large(const struct usp_object *object, const struct usp_section *section)
{
    return payload_of(object, section).is_too_large;
}

size_t usp_section_expanded_size(const struct usp_object *object, const struct usp_section *section)
{
    return payload_of(object, section).expanded_size;
}

static bool decompress(uint32_t compression, struct usp_bytes bytes, size_t size, void *out)
{
    if (compression == COMPRESSION_ZSTD) {
        size_t result = ZSTD_decompress(out, size, bytes.data, bytes.size);
        return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? usp_fail_for_memory()
                                                                         : result == size;
    }
    struct libdeflate_decompressor *decompressor =
        usp_try_allocated(libdeflate_alloc_decompressor());
    bool expanded =
        decompressor && libdeflate_zlib_decompress(decompressor, bytes.data, bytes.size, out, size,
                                                   NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return expanded;
}

bool usp_section_expand(const struct usp_object *object, const struct usp_section *section,
                        void *out)
{
    struct payload payload = payload_of(object, section);
    if (!payload.expanded_size)
        return false;
    if (payload.compression == COMPRESSION_NONE)
        return usp_object_copy_out(object, payload.bytes, out);
    if (!object->reserve)
        return decompress(payload.compression, payload.bytes, payload.expanded_size, out);
    /* Fetched bytes would stay, though they are needed only once. */
    USP_AUTO_FREE uint8_t *copy = usp_try_realloc(NULL, payload.bytes.size);
    return copy && usp_object_copy_out(object, payload.bytes, copy) &&
           decompress(payload.compression, (struct usp_bytes){copy, payload.bytes.size},
                      payload.expanded_size, out);
}
