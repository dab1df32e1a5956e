#include "export/message.h"

#include "base/cursor.h"

#include <libdeflate.h>

enum {
    COMPRESSION_LEVEL = 3,
    GZIP_FIRST_BYTE = 0x1f, /* never a valid protobuf tag */
    LARGEST_UNPACKED = 256 << 20,
};

void *usp_message_create(struct usp_arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = usp_arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

uint8_t *usp_message_pack(const ProtobufCMessage *message, bool is_gzipped)
{
    uint8_t *plain = NULL;
    size_t size = protobuf_c_message_get_packed_size(message);
    arrsetlen(plain, size);
    protobuf_c_message_pack(message, plain);
    if (!is_gzipped)
        return plain;
    struct libdeflate_compressor *compressor =
        usp_allocated(libdeflate_alloc_compressor(COMPRESSION_LEVEL));
    uint8_t *packed = NULL;
    size_t room = libdeflate_gzip_compress_bound(compressor, size);
    arrsetlen(packed, room);
    size = libdeflate_gzip_compress(compressor, plain, size, packed, room);
    arrsetlen(packed, size);
    libdeflate_free_compressor(compressor);
    arrfree(plain);
    return packed;
}

bool usp_message_is_gzipped(struct usp_bytes bytes)
{
    return bytes.size && *bytes.data == GZIP_FIRST_BYTE;
}

static void *allocate_in(void *arena, size_t size)
{
    return usp_arena_alloc(arena, size + 1);
}

static void free_nothing(void *arena, void *memory)
{
    (void)arena, (void)memory;
}

void *usp_message_unpack(struct usp_arena *arena, const ProtobufCMessageDescriptor *type,
                         struct usp_bytes bytes)
{
    ProtobufCAllocator allocator = {allocate_in, free_nothing, arena};
    if (!usp_message_is_gzipped(bytes))
        return protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    /* gzip ends with the uncompressed size (RFC 1952, 2.3.1). */
    size_t size = usp_unsigned_at(bytes, bytes.size - sizeof(uint32_t), sizeof(uint32_t));
    if (size > LARGEST_UNPACKED)
        return NULL;
    USP_AUTO_FREE uint8_t *plain = usp_zalloc(size + 1, 1);
    struct libdeflate_decompressor *decompressor = usp_allocated(libdeflate_alloc_decompressor());
    bool is_whole = libdeflate_gzip_decompress(decompressor, bytes.data, bytes.size, plain, size,
                                               NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return is_whole ? protobuf_c_message_unpack(type, &allocator, size, plain) : NULL;
}

void usp_message_write(uint8_t *bytes, FILE *out)
{
    if (bytes)
        fwrite(bytes, 1, arrlenu(bytes), out);
    arrfree(bytes);
}
