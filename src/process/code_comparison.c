#include "process/code_comparison.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "os/live.h"

enum {
    PAGE = USP_SMALLEST_PAGE,
    CHUNK_SIZE = 64 * PAGE,
    PAGES_PER_PATCH = 8,
    SPOT_COUNT = 16,
};

static size_t read_process(void *pid, uint64_t address, size_t size, void *out)
{
    return usp_live_read_process(*(const int32_t *)pid, address, size, out);
}

struct usp_code_source usp_live_code_source(int32_t *pid)
{
    return (struct usp_code_source){read_process, pid, *pid};
}

struct usp_mapping usp_segment_mapping(struct usp_module *module, const struct usp_segment *segment,
                                       uint64_t bias)
{
    uint64_t start = segment->addresses.start + bias;
    struct usp_range pages = {start & -PAGE, (start + segment->bytes.size + PAGE - 1) & -PAGE};
    return (struct usp_mapping){pages, segment->offset - (start - pages.start), module};
}

struct usp_mapping usp_mapping_part(const struct usp_mapping *mapping, struct usp_range addresses)
{
    struct usp_range part = usp_range_within(mapping->addresses, addresses);
    return (struct usp_mapping){part, mapping->offset + (part.start - mapping->addresses.start),
                                mapping->module};
}

/* `found` is from `address` on. Only code counts: a copy need not have what shares its pages. */
static bool is_equal(const struct usp_mapping *code, uint64_t address, struct usp_bytes found)
{
    uint64_t offset = code->offset + (address - code->addresses.start);
    USP_EACH (segment, code->module->object->segments) {
        struct usp_range common = usp_range_within(
            (struct usp_range){offset, offset + found.size},
            (struct usp_range){segment->offset, segment->offset + segment->bytes.size});
        if (segment->executable && common.start < common.end &&
            memcmp(found.data + (common.start - offset),
                   segment->bytes.data + (common.start - segment->offset),
                   common.end - common.start) != 0)
            return false;
    }
    return true;
}

static void add_page(struct usp_mapping **runs, struct usp_mapping page)
{
    if (*runs && arrlast(*runs).addresses.end == page.addresses.start)
        arrlast(*runs).addresses.end = page.addresses.end;
    else
        arrput(*runs, page);
}

enum usp_likeness usp_code_compare(const struct usp_mapping *code,
                                   const struct usp_code_source *source, struct usp_mapping **equal)
{
    USP_AUTO_FREE uint8_t *buffer = usp_realloc(NULL, CHUNK_SIZE);
    uint64_t size = code->addresses.end - code->addresses.start;
    uint64_t patches_left = size / PAGE / PAGES_PER_PATCH;
    enum usp_likeness likeness = USP_CODE_EQUAL;
    for (uint64_t done = 0; done < size; done += PAGE) {
        uint64_t address = code->addresses.start + done;
        size_t wanted = USP_MIN(size - done, CHUNK_SIZE);
        if (done % CHUNK_SIZE == 0 &&
            source->read(source->context, address, wanted, buffer) != wanted) {
            arrfree(*equal);
            return USP_CODE_UNREADABLE;
        }
        struct usp_bytes page = {buffer + done % CHUNK_SIZE, USP_MIN(wanted, PAGE)};
        if (is_equal(code, address, page)) {
            add_page(equal,
                     usp_mapping_part(code, (struct usp_range){address, address + page.size}));
            continue;
        }
        likeness = USP_CODE_DIFFERS;
        if (!patches_left--) {
            arrfree(*equal);
            break;
        }
    }
    if (size > CHUNK_SIZE)
        usp_object_release_pages(code->module->object);
    return likeness;
}

bool usp_code_page_is_equal(const struct usp_mapping *code, uint64_t address,
                            const struct usp_code_source *source)
{
    uint8_t buffer[PAGE];
    struct usp_range page = usp_range_within(
        code->addresses, (struct usp_range){address & -PAGE, (address & -PAGE) + PAGE});
    size_t size = page.end - page.start;
    return page.start < page.end &&
           source->read(source->context, page.start, size, buffer) == size &&
           is_equal(code, page.start, (struct usp_bytes){buffer, size});
}

bool usp_code_seems_unchanged(const struct usp_mapping *code, const struct usp_code_source *source)
{
    uint64_t size = code->addresses.end - code->addresses.start;
    for (uint64_t done = 0; done < size; done += USP_MAX(size / SPOT_COUNT, PAGE))
        if (!usp_code_page_is_equal(code, code->addresses.start + done, source))
            return false;
    return true;
}
