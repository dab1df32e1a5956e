#include "export/message.h"

#include <libdeflate.h>

enum {
    COMPRESSION_LEVEL = 3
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

void usp_message_write(uint8_t *bytes, FILE *out)
{
    if (bytes)
        fwrite(bytes, 1, arrlenu(bytes), out);
    arrfree(bytes);
}
