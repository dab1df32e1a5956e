#include "process/loaded_image.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "os/live.h"

#include <elf.h>

enum {
    LARGEST_IMAGE = 256 << 20,
    MOST_SEGMENTS = 16,
};

struct load {
    const struct usp_module_identity *identity;
    uint64_t header; /* the address of the file's first byte */
    uint64_t size;   /* up to the last offset that is mapped */
};

static void add_mapping(void *context, const struct usp_mapping_event *found)
{
    struct load *load = context;
    if (found->identity.inode != load->identity->inode ||
        found->identity.device != load->identity->device)
        return;
    if (!found->offset && !load->header)
        load->header = found->addresses.start;
    load->size =
        USP_MAX(load->size, found->offset + (found->addresses.end - found->addresses.start));
}

static struct usp_object *read_header(int32_t pid, uint64_t address)
{
    void *page = usp_realloc(NULL, USP_SMALLEST_PAGE);
    size_t size = usp_live_read_process(pid, address, USP_SMALLEST_PAGE, page);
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

static bool read_segments(int32_t pid, const struct usp_segment *segments, uint64_t bias,
                          uint8_t *image, uint64_t image_size)
{
    USP_EACH (segment, segments) {
        if (segment->offset > image_size)
            return false; /* the loader has not got so far */
        size_t size = USP_MIN(segment->addresses.end - segment->addresses.start,
                              image_size - segment->offset);
        if (usp_live_read_process(pid, segment->addresses.start + bias, size,
                                  image + segment->offset) != size)
            return false;
    }
    return true;
}

struct usp_object *usp_loaded_image_read(int32_t pid, const struct usp_module_identity *identity)
{
    struct load load = {.identity = identity};
    if (!identity->inode ||
        !usp_proc_mappings((struct usp_task_id){pid, pid}, add_mapping, &load) || !load.header ||
        load.size > LARGEST_IMAGE)
        return NULL;
    struct usp_object *header = read_header(pid, load.header);
    const struct usp_segment *first = header && !header->macho ? header->segments : NULL;
    struct usp_object *object = NULL;
    if (first && arrlenu(first) <= MOST_SEGMENTS) {
        uint64_t bias = load.header - (first->addresses.start - first->offset);
        uint8_t *image = usp_zalloc(load.size, 1);
        bool is_read = read_segments(pid, first, bias, image, load.size);
        drop_sections(image, header->arch);
        object = usp_object_from_memory(identity->path, image, is_read ? load.size : 0, NULL);
        if (object)
            undo_relocation(object, bias);
    }
    usp_object_destroy(header);
    return object;
}
