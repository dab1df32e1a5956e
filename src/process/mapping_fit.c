#include "process/mapping_fit.h"

#include "arch/aarch64.h"
#include "base/alloc.h"

/* Only aarch64 has pages of 16 KB and 64 KB too, and no input says which it had. */
static uint64_t largest_page(const struct usp_object *object)
{
    return object->arch == &usp_arch_aarch64 ? 64 << 10 : USP_SMALLEST_PAGE;
}

static struct usp_range pages_of(struct usp_range range, uint64_t page_size)
{
    return (struct usp_range){range.start & -page_size, (range.end + page_size - 1) & -page_size};
}

static struct usp_range stored_pages(const struct usp_segment *segment, uint64_t page_size)
{
    return pages_of((struct usp_range){segment->offset, segment->offset + segment->bytes.size},
                    page_size);
}

static bool is_code(const struct usp_object *object, uint64_t offset, uint64_t page_size)
{
    USP_EACH (segment, object->segments)
        if (segment->executable && usp_range_holds(stored_pages(segment, page_size), offset))
            return true;
    return false;
}

bool usp_object_has_code_at(const struct usp_object *object, struct usp_range offsets)
{
    for (uint64_t size = USP_SMALLEST_PAGE; size <= largest_page(object); size *= 4)
        if (is_code(object, offsets.start, size) && is_code(object, offsets.end - 1, size))
            return true;
    return false;
}

/* The kernel joins the mappings of neighbouring segments. */
static bool is_whole_segments(const struct usp_object *object, struct usp_range offsets,
                              uint64_t page_size)
{
    bool starts_one = false;
    bool ends_one = false;
    USP_EACH (segment, object->segments) {
        struct usp_range pages = stored_pages(segment, page_size);
        starts_one |= segment->executable && pages.start == offsets.start;
        ends_one |= segment->executable && pages.end == offsets.end;
    }
    return starts_one && ends_one;
}

static bool is_reservation(const struct usp_object *object, struct usp_range offsets,
                           uint64_t page_size)
{
    const struct usp_segment *first = object->segments;
    if (!first)
        return false;
    struct usp_range image = pages_of(
        (struct usp_range){first->addresses.start, arrlast(object->segments).addresses.end},
        page_size);
    return offsets.start == (first->offset & -page_size) &&
           offsets.end - offsets.start == image.end - image.start;
}

bool usp_mapping_shows_layout(const struct usp_module_identity *mapped)
{
    return (mapped->inode || mapped->build_id.size) &&
           (mapped->offsets.start | mapped->offsets.end) % USP_SMALLEST_PAGE == 0;
}

bool usp_object_fits_mapping(const struct usp_object *object,
                             const struct usp_module_identity *mapped)
{
    struct usp_range offsets = mapped->offsets;
    for (uint64_t size = USP_SMALLEST_PAGE; size <= largest_page(object); size *= 4)
        if (is_whole_segments(object, offsets, size) || is_reservation(object, offsets, size))
            return true;
    return mapped->may_be_part && usp_object_has_code_at(object, offsets);
}
