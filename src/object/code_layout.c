#include "object/code_layout.h"

#include "base/alloc.h"

enum {
    HALF_BITS = 32,
    /* Each segment of code is looked for among the sections, and a file may claim 65,535. */
    MOST_SEGMENTS = 64,
};

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t hash = (a + 1) * USP_HASH_MULTIPLIER;
    hash = (hash ^ hash >> HALF_BITS ^ b) * USP_HASH_MULTIPLIER;
    return hash ^ hash >> HALF_BITS;
}

/* Parts are summed, because tools reorder headers. A sum of 0 means that there were none. */
static uint32_t half_of(uint64_t sum, uint64_t more)
{
    return sum ? (uint32_t)(mix(sum, more) >> HALF_BITS) ?: 1 : 0;
}

static bool is_code(bool is_executable, struct usp_range addresses)
{
    return is_executable && addresses.start < addresses.end;
}

static bool has_code_section(const struct usp_object *object, const struct usp_segment *segment)
{
    USP_EACH (section, object->sections)
        if (is_code(section->executable, section->addresses) &&
            usp_range_holds(segment->addresses, section->addresses.start))
            return true;
    return false;
}

static uint32_t digest_sections(const struct usp_object *object)
{
    uint64_t sum = 0;
    USP_EACH (section, object->sections)
        if (is_code(section->executable, section->addresses))
            sum += mix(section->addresses.start, section->addresses.end);
    /* BOLT may rewrite functions in place. It then adds only such a segment, for their tables. */
    uint64_t bare_count = 0;
    for (size_t i = 0; i < USP_MIN(arrlenu(object->segments), MOST_SEGMENTS); i++) {
        const struct usp_segment *segment = &object->segments[i];
        bare_count +=
            is_code(segment->executable, segment->addresses) && !has_code_section(object, segment);
    }
    return half_of(sum, mix(object->entry, bare_count));
}

/* Only the ends count, since patchelf moves the start of a segment that holds the headers too. */
static uint32_t digest_segments(const struct usp_object *object)
{
    uint64_t sum = 0;
    USP_EACH (segment, object->segments)
        if (is_code(segment->executable, segment->addresses))
            sum += mix(segment->addresses.end, 0);
    return half_of(sum, mix(object->entry, object->eh_frame_index));
}

uint64_t usp_code_layout(const struct usp_object *object)
{
    return (uint64_t)digest_sections(object) << HALF_BITS | digest_segments(object);
}

bool usp_code_layouts_match(uint64_t a, uint64_t b)
{
    if (a >> HALF_BITS && b >> HALF_BITS)
        return a >> HALF_BITS == b >> HALF_BITS;
    return !(uint32_t)a || !(uint32_t)b || (uint32_t)a == (uint32_t)b;
}
