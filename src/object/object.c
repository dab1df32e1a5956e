/* Questions about an object that is already open. */
#include "object/object.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"

#include <elf.h>

static bool section_is_named(const struct usp_section *section, const char *name)
{
    if (usp_starts_with(section->name, ".zdebug"))
        return name[0] == '.' && !strcmp(section->name + 2, name + 1);
    return !strcmp(section->name, name);
}

const struct usp_section *usp_object_section(const struct usp_object *object, const char *name)
{
    USP_EACH (section, object->sections)
        if (section->bytes.size && section_is_named(section, name))
            return section;
    return NULL;
}

const struct usp_section *usp_object_code_section(const struct usp_object *object, uint64_t address)
{
    USP_EACH (section, object->sections)
        if (section->executable && usp_range_holds(section->addresses, address))
            return section;
    return NULL;
}

/* eu-strip leaves a debug file the binary's program headers, so the sections must tell. */
bool usp_object_has_code(const struct usp_object *object)
{
    USP_EACH (section, object->sections)
        if (section->executable && section->bytes.size)
            return true;
    return !arrlenu(object->sections);
}

const struct usp_segment *usp_object_segment(const struct usp_object *object, uint64_t address)
{
    USP_EACH (segment, object->segments)
        if (usp_range_holds(segment->addresses, address))
            return segment;
    return NULL;
}

struct usp_bytes usp_object_bytes_at(const struct usp_object *object, uint64_t address)
{
    const struct usp_segment *segment = usp_object_segment(object, address);
    if (!segment)
        return (struct usp_bytes){0};
    return usp_bytes_from(segment->bytes, address - segment->addresses.start);
}

/* Each segment has its own distance between offset and address; lld makes them all differ. */
bool usp_object_address_of(const struct usp_object *object, uint64_t offset, uint64_t *address)
{
    bool found = false;
    USP_EACH (segment, object->segments) {
        if (offset - segment->offset >= segment->bytes.size)
            continue;
        *address = segment->addresses.start + (offset - segment->offset);
        found = true;
        if (segment->executable)
            break;
    }
    return found;
}

bool usp_object_dynamic(const struct usp_object *object, int64_t tag, uint64_t *value)
{
    struct usp_cursor cursor = usp_cursor_over(object->dynamic);
    for (;;) {
        int64_t entry_tag = usp_read_signed(&cursor, object->arch->word_size);
        *value = usp_read_unsigned(&cursor, object->arch->word_size);
        if (cursor.failed || entry_tag == DT_NULL)
            return false;
        if (entry_tag == tag)
            return true;
    }
}

struct usp_bytes usp_object_dynamic_bytes(const struct usp_object *object, int64_t tag)
{
    uint64_t address;
    if (!usp_object_dynamic(object, tag, &address))
        return (struct usp_bytes){0};
    return usp_object_bytes_at(object, address);
}
