#include "process/loaded_image.h"

#include "base/alloc.h"
#include "base/cursor.h"

#include <elf.h>

enum {
    LARGEST_IMAGE = 256 << 20,
    MOST_SEGMENTS = 16,
};

struct load {
    const struct usp_module_identity *identity;
    struct usp_loaded_part *parts; /* stb_ds array of the file's mappings */
};

static void add_mapping(void *context, const struct usp_mapping_event *found)
{
    struct load *load = context;
    if (found->identity.inode == load->identity->inode &&
        found->identity.device == load->identity->device)
        arrput(load->parts,
               ((struct usp_loaded_part){found->addresses, found->offset, found->executable}));
}

/* Any mapping of the file's first byte will do for reading its headers. */
static const struct usp_loaded_part *header_part(const struct usp_loaded_part *parts)
{
    USP_EACH (part, parts)
        if (!part->offset)
            return part;
    return NULL;
}

/* The executable mapping at `addresses`, or else any. One that is only read is not the loader's. */
static const struct usp_loaded_part *code_part(const struct usp_loaded_part *parts,
                                               struct usp_range addresses)
{
    const struct usp_loaded_part *code = NULL;
    USP_EACH (part, parts)
        if (part->executable && (!code || part->addresses.start < addresses.end))
            code = part;
    return code;
}

/* Code that has all moved to other memory leaves only the header to go by. */
static bool find_bias(const struct usp_segment *segments, const struct usp_loaded_part *anchor,
                      uint64_t *bias)
{
    uint64_t anchor_end = anchor->offset + (anchor->addresses.end - anchor->addresses.start);
    USP_EACH (segment, segments) {
        uint64_t end = segment->offset + (segment->addresses.end - segment->addresses.start);
        *bias =
            anchor->addresses.start - anchor->offset - (segment->addresses.start - segment->offset);
        if (!anchor->executable ||
            (segment->executable && segment->offset < anchor_end && anchor->offset < end))
            return true;
    }
    return false;
}

/* Up to the last offset that is mapped as a segment; or 0 if code lies at other offsets. */
static uint64_t loaded_size(const struct usp_segment *segments, uint64_t bias,
                            const struct usp_loaded_part *parts)
{
    uint64_t size = 0;
    USP_EACH (segment, segments) {
        struct usp_range loaded = {segment->addresses.start + bias, segment->addresses.end + bias};
        USP_EACH (part, parts) {
            if (part->addresses.end <= loaded.start || part->addresses.start >= loaded.end)
                continue;
            if (part->addresses.start - part->offset == loaded.start - segment->offset)
                size = USP_MAX(size, part->offset + (part->addresses.end - part->addresses.start));
            else if (segment->executable || part->executable)
                return 0;
        }
    }
    return size;
}

static struct usp_object *read_header(const struct usp_code_source *memory, uint64_t address)
{
    void *page = usp_realloc(NULL, USP_SMALLEST_PAGE);
    size_t size = memory->read(memory->context, address, USP_SMALLEST_PAGE, page);
    return usp_object_from_memory("", page, size, NULL);
}

/* The section headers are not loaded, and other bytes may stand at their offset. */
static void drop_sections(uint8_t *image, const struct usp_arch *arch)
{
    bool is_wide = arch->word_size == sizeof(uint64_t);
    memset(image + (is_wide ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)), 0,
           arch->word_size);
    memset(image + (is_wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)), 0,
           2 * sizeof(uint16_t)); /* and e_shstrndx */
}

/* glibc's loader adds the bias to some of the addresses in the dynamic section. */
static void undo_relocation(const struct usp_object *object, uint64_t bias)
{
    size_t word_size = object->arch->word_size;
    struct usp_cursor cursor = usp_cursor_over(object->dynamic);
    while (usp_read_unsigned(&cursor, word_size) != DT_NULL) {
        uint8_t *place = (uint8_t *)object->dynamic.data + usp_cursor_offset(&cursor);
        uint64_t address = usp_read_unsigned(&cursor, word_size) - bias;
        if (!cursor.failed && usp_object_segment(object, address))
            memcpy(place, &address, word_size);
    }
}

static bool read_segments(const struct usp_code_source *memory, const struct usp_segment *segments,
                          uint64_t bias, uint8_t *image, uint64_t image_size)
{
    USP_EACH (segment, segments) {
        if (segment->offset > image_size)
            return false; /* the loader has not got so far */
        size_t size = USP_MIN(segment->addresses.end - segment->addresses.start,
                              image_size - segment->offset);
        if (memory->read(memory->context, segment->addresses.start + bias, size,
                         image + segment->offset) != size)
            return false;
    }
    return true;
}

static struct usp_object *rebuild(const char *path, const struct usp_loaded_part *parts,
                                  const struct usp_code_source *memory,
                                  const struct usp_object *header,
                                  const struct usp_loaded_part *anchor)
{
    const struct usp_segment *segments = header->segments;
    uint64_t bias;
    if (header->macho || arrlenu(segments) > MOST_SEGMENTS || !find_bias(segments, anchor, &bias))
        return NULL;
    uint64_t size = loaded_size(segments, bias, parts);
    if (size < USP_SMALLEST_PAGE || size > LARGEST_IMAGE)
        return NULL;
    uint8_t *image = usp_zalloc(size, 1);
    bool is_read = read_segments(memory, segments, bias, image, size);
    drop_sections(image, header->arch);
    struct usp_object *object = usp_object_from_memory(path, image, is_read ? size : 0, NULL);
    if (object)
        undo_relocation(object, bias);
    return object;
}

struct usp_object *usp_loaded_image_rebuild(const char *path, const struct usp_loaded_part *parts,
                                            struct usp_range addresses,
                                            const struct usp_code_source *memory)
{
    const struct usp_loaded_part *first = header_part(parts);
    struct usp_object *header = first ? read_header(memory, first->addresses.start) : NULL;
    struct usp_object *object =
        header ? rebuild(path, parts, memory, header, code_part(parts, addresses) ?: first) : NULL;
    usp_object_destroy(header);
    return object;
}

struct usp_object *usp_loaded_image_read(int32_t pid, const struct usp_module_identity *identity,
                                         struct usp_range addresses)
{
    struct load load = {.identity = identity};
    struct usp_code_source memory = usp_live_code_source(&pid);
    struct usp_object *object =
        identity->inode && usp_proc_mappings((struct usp_task_id){pid, pid}, add_mapping, &load)
            ? usp_loaded_image_rebuild(identity->path, load.parts, addresses, &memory)
            : NULL;
    arrfree(load.parts);
    return object;
}
