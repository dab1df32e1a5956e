#include "symbol/mini_debug_info.h"

#include "base/alloc.h"
#include "object/compressed.h"
#include "object/debug_file.h"

#include <lzma.h>

enum {
    FIRST_SIZE = 64 << 10,
    SIZE_LIMIT = 256 << 20,
    DECODER_MEMORY_LIMIT = 128 << 20, /* xz -9 needs 65 MiB */
};

struct usp_object *usp_mini_debug_info_open(const struct usp_object *object, bool *is_too_large)
{
    const struct usp_section *section = usp_object_section(object, ".gnu_debugdata");
    if (!section)
        return NULL;
    USP_CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, DECODER_MEMORY_LIMIT, 0);
    struct usp_bytes compressed = usp_object_fetch(object, section->bytes);
    stream.next_in = compressed.data;
    stream.avail_in = compressed.size;

    uint8_t *image = NULL;
    size_t limit = USP_MIN(usp_section_size_limit(object), SIZE_LIMIT);
    for (size_t size = 0; status == LZMA_OK && size < limit;) {
        size = USP_MIN(USP_MAX(2 * size, FIRST_SIZE), limit);
        uint8_t *grown = usp_try_realloc(image, size);
        if (!grown)
            break;
        image = grown;
        stream.next_out = image + stream.total_out;
        stream.avail_out = size - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    if (status == LZMA_STREAM_END)
        return usp_debug_file_if_fits(
            object, usp_object_from_memory(object->path, image, stream.total_out, NULL));
    if (status == LZMA_MEM_ERROR)
        usp_fail_for_memory();
    *is_too_large = stream.total_out == limit || status == LZMA_MEMLIMIT_ERROR;
    free(image);
    return NULL;
}
