/* Reading an object's bytes, wherever they are. */
#include "arch/instruction.h"
#include "base/alloc.h"
#include "base/cursor.h"
#include "object/object.h"
#include "object/reserve.h"

struct usp_bytes usp_object_fetch(const struct usp_object *object, struct usp_bytes part)
{
    return object->reserve ? usp_reserve_fetch(object->reserve, part) : part;
}

struct usp_bytes usp_object_fetch_at(const struct usp_object *object, uint64_t address,
                                     uint64_t most)
{
    return usp_object_fetch(object, usp_slice_up_to(usp_object_bytes_at(object, address), 0, most));
}

struct usp_bytes usp_object_code_at(const struct usp_object *object, uint64_t address)
{
    return usp_object_fetch_at(object, address, USP_DECODING_REACH);
}

bool usp_object_copy_out(const struct usp_object *object, struct usp_bytes part, void *out)
{
    if (!part.size)
        return true;
    if (object->reserve)
        return usp_reserve_copy_out(object->reserve, part, out);
    memcpy(out, part.data, part.size);
    return true;
}

struct usp_bytes usp_object_peek(const struct usp_object *object, struct usp_bytes bytes,
                                 size_t offset, uint8_t buffer[USP_PEEK_SIZE])
{
    if (!object->reserve)
        return usp_bytes_from(bytes, offset);
    struct usp_bytes part = usp_slice_up_to(bytes, offset, USP_PEEK_SIZE);
    return (struct usp_bytes){buffer, usp_object_copy_out(object, part, buffer) ? part.size : 0};
}

bool usp_object_search(const struct usp_object *object, struct usp_bytes bytes,
                       struct usp_bytes wanted, size_t *offset)
{
    uint8_t buffer[USP_PEEK_SIZE];
    for (;;) {
        struct usp_bytes window = usp_object_peek(object, bytes, *offset, buffer);
        if (window.size < wanted.size)
            return false;
        const uint8_t *found = memmem(window.data, window.size, wanted.data, wanted.size);
        *offset += found ? (size_t)(found - window.data) : window.size - wanted.size + 1;
        if (found)
            return true;
    }
}

static bool overlap(struct usp_bytes a, struct usp_bytes b)
{
    return (uintptr_t)a.data < (uintptr_t)b.data + b.size &&
           (uintptr_t)b.data < (uintptr_t)a.data + a.size;
}

void usp_object_forget_fetched(const struct usp_object *object)
{
    if (!object || !object->reserve || object->macho)
        return;
    USP_EACH (section, object->sections)
        if (!overlap(section->bytes, object->dynamic) &&
            !overlap(section->bytes, object->section_names))
            usp_reserve_forget(object->reserve, section->bytes);
}

bool usp_object_is_lost(const struct usp_object *object)
{
    return object->reserve && object->reserve->source.is_lost;
}
