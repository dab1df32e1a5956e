/* Any bytes that could be a reference count as one, so a mistake only makes the answer false. */
#include "cfi/code/references.h"

#include "arch/instruction.h"
#include "base/alloc.h"

#include <elf.h>
#include <string.h>

/* Relocations and dynamic symbols are loaded too, so they are found like any pointer. */
static bool refers_to(const struct usp_object *object, const struct usp_segment *segment,
                      uint64_t entry, uint32_t from_got)
{
    enum {
        CALL = 0xe8
    };
    uint8_t buffer[USP_PEEK_SIZE];
    uint32_t word;
    uint8_t before = 0;
    size_t offset = 0;
    for (struct usp_bytes part;
         (part = usp_object_peek(object, segment->bytes, offset, buffer)).size >= sizeof word;) {
        for (size_t at = 0; at + sizeof word <= part.size; before = part.data[at++], offset++) {
            memcpy(&word, part.data + at, sizeof word);
            uint64_t address = segment->addresses.start + offset;
            if (word == (uint32_t)entry && (segment->executable || address % sizeof word == 0))
                return true;
            bool is_relative = word == (uint32_t)(entry - address - sizeof word);
            if (segment->executable && (word == from_got || (is_relative && before != CALL)))
                return true;
        }
    }
    return false;
}

static bool has_short_jump_to(const struct usp_object *object, uint64_t entry)
{
    enum {
        REACH = 130,
        RUN_UP = 64 /* for the decoder to fall into step */
    };
    struct usp_instruction next;
    for (uint64_t at = entry - USP_MIN(entry, REACH + RUN_UP); at < entry + REACH;
         at += next.length) {
        object->arch->decode(usp_object_code_at(object, at), at, &next);
        if (next.target == entry && next.flow != USP_FLOW_CALL)
            return true;
    }
    return false;
}

bool usp_is_only_called(const struct usp_object *object, uint64_t entry)
{
    if (usp_has_link_register(object->arch) || object->macho || has_short_jump_to(object, entry))
        return false;
    /* Position-independent code for i386, and the large code model, measure from the GOT. */
    uint64_t got = 0;
    usp_object_dynamic(object, DT_PLTGOT, &got);
    USP_EACH (segment, object->segments)
        if (refers_to(object, segment, entry, (uint32_t)(entry - got)))
            return false;
    return true;
}
