#include "object/embedded.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/descriptor.h"
#include "base/file.h"

#include <elf.h>
#include <unistd.h>

#define FARTHEST_SEARCH_BY_ID (UINT64_C(4) << 30)

struct outer {
    int fd;
    struct stat status;
    const char *path;
    size_t most_copied;
};

/* What the first page of an inner file says. Its offsets count from that page. */
struct header {
    uint64_t size;
    bool has_wanted_code;
};

static void add_segment(struct usp_cursor entry, size_t word_size, uint64_t wanted,
                        struct header *header)
{
    bool is_wide = word_size == sizeof(uint64_t);
    uint32_t type = usp_read_u32(&entry);
    uint32_t flags = is_wide ? usp_read_u32(&entry) : 0;
    uint64_t start = usp_read_unsigned(&entry, word_size);
    usp_skip(&entry, 2 * word_size); /* p_vaddr and p_paddr */
    uint64_t end = start + usp_read_unsigned(&entry, word_size);
    usp_skip(&entry, word_size); /* p_memsz */
    flags = is_wide ? flags : usp_read_u32(&entry);
    if (entry.failed || type != PT_LOAD)
        return;
    header->size = USP_MAX(header->size, end);
    header->has_wanted_code |=
        flags & PF_X && wanted >= (start & -USP_LARGEST_PAGE) && wanted < end;
}

/* Returns false if no ELF file starts at `start`. */
static bool read_header(const struct outer *outer, uint64_t start, uint64_t wanted,
                        struct header *header)
{
    uint8_t page[USP_SMALLEST_PAGE];
    if (!usp_read_fully(outer->fd, start, SELFMAG, page) || memcmp(page, ELFMAG, SELFMAG) != 0)
        return false;
    struct usp_bytes bytes = {page, USP_MIN(sizeof page, (uint64_t)outer->status.st_size - start)};
    if (!usp_read_fully(outer->fd, start, bytes.size, page))
        return false;
    size_t word_size =
        usp_unsigned_at(bytes, EI_CLASS, 1) == ELFCLASS64 ? sizeof(uint64_t) : sizeof(uint32_t);
    struct usp_cursor cursor = usp_cursor_at(bytes, offsetof(Elf32_Ehdr, e_entry) + word_size);
    struct usp_cursor segments = usp_cursor_at(bytes, usp_read_unsigned(&cursor, word_size));
    uint64_t sections = usp_read_unsigned(&cursor, word_size);
    usp_skip(&cursor, sizeof(uint32_t) + sizeof(uint16_t)); /* e_flags and e_ehsize */
    uint16_t entry_size = USP_MAX(usp_read_u16(&cursor), sizeof(Elf32_Phdr));
    uint16_t segment_count = usp_read_u16(&cursor);
    uint64_t section_size = usp_read_u16(&cursor);
    *header = (struct header){.size = sections + section_size * usp_read_u16(&cursor)};
    for (uint16_t i = 0; i < segment_count && !segments.failed; i++)
        add_segment(usp_cursor_split(&segments, entry_size), word_size, wanted, header);
    return !cursor.failed;
}

static struct usp_object *open_part(const struct outer *outer, uint64_t start, uint64_t size)
{
    size = USP_MIN(size, (uint64_t)outer->status.st_size - start);
    if (!size || size > USP_LARGEST_EMBEDDED)
        return NULL;
    struct usp_object *object = usp_object_open_inside(
        outer->path, outer->fd, (struct usp_range){start, start + size}, outer->most_copied);
    if (!object)
        return NULL;
    USP_EACH (segment, object->segments)
        segment->offset += start;
    return object;
}

static struct usp_object *open_around(struct outer outer, uint64_t offset)
{
    if (outer.fd < 0 || fstat(outer.fd, &outer.status) != 0 ||
        offset >= (uint64_t)outer.status.st_size)
        return NULL;
    struct header header;
    for (uint64_t start = offset & -USP_SMALLEST_PAGE;
         start && offset - start <= USP_FARTHEST_EMBEDDED_HEADER; start -= USP_SMALLEST_PAGE)
        if (read_header(&outer, start, offset - start, &header) && header.has_wanted_code)
            return open_part(&outer, start, header.size);
    return NULL;
}

struct usp_object *usp_embedded_open_at(const char *root, const char *path, uint64_t offset)
{
    USP_AUTO_CLOSE int fd = usp_open_regular(root, path, NULL);
    return open_around((struct outer){.fd = fd, .path = path}, offset);
}

struct usp_object *usp_embedded_open_watched(const char *root, const char *path, uint64_t offset,
                                             size_t most_copied)
{
    int fd = usp_open_regular(root, path, NULL);
    struct usp_object *object =
        open_around((struct outer){.fd = fd, .path = path, .most_copied = most_copied}, offset);
    if (object)
        object->watched_fd = usp_descriptor_keep(fd);
    else
        usp_close_at(&fd);
    return object;
}

struct usp_object *usp_embedded_open_by_id(const char *root, const char *path,
                                           const struct usp_build_id *id)
{
    USP_AUTO_CLOSE int fd = id->size ? usp_open_regular(root, path, NULL) : -1;
    struct outer outer = {.fd = fd, .path = path};
    if (fd < 0 || fstat(fd, &outer.status) != 0)
        return NULL;
    uint64_t end = USP_MIN((uint64_t)outer.status.st_size, FARTHEST_SEARCH_BY_ID);
    struct header header;
    for (uint64_t start = USP_SMALLEST_PAGE; start < end; start += USP_SMALLEST_PAGE) {
        if (!read_header(&outer, start, 0, &header))
            continue;
        /* Linkers put the build id on the first page, for cores to hold it. */
        struct usp_object *first_page = open_part(&outer, start, USP_SMALLEST_PAGE);
        bool is_wanted = first_page && usp_build_id_matches(&first_page->build_id, id);
        usp_object_destroy(first_page);
        if (is_wanted)
            return open_part(&outer, start, header.size);
    }
    return NULL;
}
