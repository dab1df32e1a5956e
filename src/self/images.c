#include "self/images.h"

#include "base/intern.h"
#include "base/search.h"
#include "cfi/eh_frame_index.h"
#include "self/host.h"
#include "self/readable.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/auxv.h>

static _Atomic(struct usp_image *) permanent; /* stb_ds array, sorted */

static struct usp_bytes bytes_of(struct usp_range addresses)
{
    return (struct usp_bytes){(const uint8_t *)(uintptr_t)addresses.start,
                              addresses.end - addresses.start};
}

static struct usp_range addresses_of(const struct usp_image *image, const Elf64_Phdr *header)
{
    uint64_t start = image->bias + header->p_vaddr;
    return (struct usp_range){start, start + header->p_memsz};
}

struct usp_range usp_image_segment(const struct usp_image *image, uint64_t address, unsigned flags)
{
    for (const Elf64_Phdr *each = image->headers; each < image->headers + image->header_count;
         each++)
        if (each->p_type == PT_LOAD && (each->p_flags & (flags | PF_R)) == (flags | PF_R) &&
            usp_range_holds(addresses_of(image, each), address))
            return addresses_of(image, each);
    return (struct usp_range){0};
}

/* From `address` to the end of its segment. */
static struct usp_bytes bytes_at(const struct usp_image *image, uint64_t address)
{
    uint64_t end = usp_image_segment(image, address, 0).end;
    return end ? bytes_of((struct usp_range){address, end}) : (struct usp_bytes){0};
}

/* Those of the first program header of that type, or none. */
static struct usp_range addresses_of_part(const struct usp_image *image, unsigned type)
{
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == type)
            return addresses_of(image, &image->headers[i]);
    return (struct usp_range){0};
}

struct census {
    struct usp_image *images;
    size_t permanent_count;
    struct awaited {
        const char *name;
        bool is_yet_to_come;
    } * awaited; /* stb_ds array: the file names that permanent images need, or that have come */
    struct usp_intern_set names;
    const char *sought;
};

static bool is_sought(const void *context, uint32_t index)
{
    const struct census *census = context;
    return !strcmp(census->awaited[index].name, census->sought);
}

/* Returns whether the name was awaited. Only one that is new can be needed. */
static bool note_name(struct census *census, const char *name, bool is_needed)
{
    uint32_t count = (uint32_t)arrlenu(census->awaited);
    if (!usp_intern_reserve(&census->names) || !USP_TRY_RESERVE(census->awaited, count + 1))
        return false;
    census->sought = name;
    uint32_t index = usp_intern_find(&census->names, usp_hash_bytes(name, strlen(name)), is_sought,
                                     census, count);
    if (index == count) {
        USP_TRY_PUT(census->awaited, (struct awaited){name, is_needed});
        return false;
    }
    bool was_awaited = census->awaited[index].is_yet_to_come;
    census->awaited[index].is_yet_to_come &= is_needed;
    return was_awaited;
}

/* Awaits what is DT_NEEDED, or ticks off the DT_SONAME. */
static void note_names(struct census *census, const struct usp_image *image, int tag)
{
    struct usp_range part = addresses_of_part(image, PT_DYNAMIC);
    struct usp_bytes dynamic =
        usp_slice_up_to(bytes_at(image, part.start), 0, part.end - part.start);
    const Elf64_Dyn *entries = (const Elf64_Dyn *)dynamic.data;
    size_t count = 0;
    struct usp_bytes strings = {0};
    /* Its file may have been cut short after the code. */
    if (dynamic.size &&
        !usp_reach(&(struct usp_range){0}, (uintptr_t)dynamic.data + dynamic.size - 1))
        return;
    for (; count < dynamic.size / sizeof *entries && entries[count].d_tag; count++)
        if (entries[count].d_tag == DT_STRTAB) /* which the loader has relocated */
            strings = bytes_at(image, entries[count].d_un.d_ptr);
    for (size_t i = 0; i < count; i++) {
        struct usp_cursor at = usp_cursor_at(strings, entries[i].d_un.d_val);
        const char *name = entries[i].d_tag == tag ? basename(usp_read_string(&at)) : "";
        if (*name)
            note_name(census, name, tag == DT_NEEDED);
    }
}

/*
 * The loader lists the images that it started with first: the program, what was preloaded, and what
 * these need. So all is permanent up to the last that a permanent one needs.
 */
static int count_image(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct census *census = context;
    struct usp_image image = {
        {UINT64_MAX, 0}, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, true};
    if (!usp_image_is_whole(&image))
        return 0;
    for (size_t i = 0; i < image.header_count; i++) {
        struct usp_range segment = addresses_of(&image, &image.headers[i]);
        if (image.headers[i].p_type == PT_LOAD)
            image.addresses = (struct usp_range){USP_MIN(image.addresses.start, segment.start),
                                                 USP_MAX(image.addresses.end, segment.end)};
    }
    if (!USP_TRY_PUT(census->images, image))
        return 1;
    const char *name = basename(info->dlpi_name);
    /* In a namespace from dlmopen the first is not the program. */
    bool is_program = (uintptr_t)image.headers == getauxval(AT_PHDR);
    if (note_name(census, name, false) || is_program)
        while (census->permanent_count < arrlenu(census->images))
            note_names(census, &census->images[census->permanent_count++], DT_NEEDED);
    note_names(census, &image, DT_SONAME);
    return 0;
}

bool usp_images_note_permanent(void)
{
    struct census census = {0};
    dl_iterate_phdr(count_image, &census);
    arrfree(census.awaited);
    usp_intern_deinit(&census.names);
    if (usp_has_failed() || !USP_TRY_RESIZE(census.images, census.permanent_count) ||
        !USP_SORT_BY_START(census.images)) {
        arrfree(census.images);
        return false;
    }
    atomic_store(&permanent, census.images);
    return true;
}

/* An image's first page holds its headers, but the program's segments may be reported apart. */
USP_UNCHECKED static bool find_loaded(uint64_t address, struct usp_image *image)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)(uintptr_t)address, &found))
        return false;
    *image = (struct usp_image){
        .addresses = {(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end},
        .bias = found.dlfo_link_map->l_addr};
    if (!*found.dlfo_link_map->l_name) {
        image->headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
        image->header_count = getauxval(AT_PHNUM);
        return true;
    }
    /* dlclose unmaps it before it unlists it, and its file may have been cut short. */
    if (!usp_reach(&(struct usp_range){0}, image->addresses.start))
        return false;
    const Elf64_Ehdr *file = found.dlfo_map_start;
    struct usp_bytes headers =
        usp_slice((struct usp_bytes){found.dlfo_map_start, USP_SMALLEST_PAGE}, file->e_phoff,
                  file->e_phnum * sizeof *image->headers);
    image->headers = (const Elf64_Phdr *)headers.data;
    image->header_count = headers.size / sizeof *image->headers;
    return !memcmp(file->e_ident, ELFMAG, SELFMAG);
}

bool usp_image_find(uint64_t address, struct usp_image *image)
{
    const struct usp_image *images = atomic_load_explicit(&permanent, memory_order_acquire);
    const struct usp_image *below = USP_FLOOR(images, address);
    if (!below || !usp_image_segment(below, address, 0).end)
        return find_loaded(address, image);
    *image = *below;
    return true;
}

bool usp_image_is_whole(const struct usp_image *image)
{
    uint64_t last = 0;
    if (!usp_reach(&(struct usp_range){0}, (uintptr_t)image->headers))
        return false;
    for (size_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == PT_LOAD && image->headers[i].p_flags & PF_R &&
            !(image->headers[i].p_flags & PF_W) && image->headers[i].p_filesz)
            last = addresses_of(image, &image->headers[i]).start + image->headers[i].p_filesz - 1;
    return !last || usp_reach(&(struct usp_range){0}, last);
}

/* The record of the last function that starts at or before `address`. */
static bool find_fde(const struct usp_image *image, uint64_t address,
                     struct usp_dwarf_section *section, struct usp_dwarf_record *record)
{
    struct usp_eh_frame_index index;
    *section = (struct usp_dwarf_section){
        .arch = USP_HOST, .address = addresses_of_part(image, PT_GNU_EH_FRAME).start};
    section->bytes = bytes_at(image, section->address);
    section->address = usp_eh_frame_index_read(section, &index);
    section->bytes = bytes_at(image, section->address);
    size_t count = usp_eh_frame_index_count_up_to(&index, address);
    return count &&
           !usp_dwarf_read_record(
               section, usp_eh_frame_index_fde(&index, count - 1) - section->address, record) &&
           record->kind == USP_DWARF_FDE;
}

/* One that is shorter than any linker's hash was chosen by hand, and may be that of every build. */
static struct usp_bytes build_id_of(const struct usp_image *image)
{
    enum {
        SHORTEST_HASH = 8
    };
    struct usp_bytes id = {0};
    for (size_t i = 0; i < image->header_count && !id.size; i++) {
        const Elf64_Phdr *header = &image->headers[i];
        if (header->p_type == PT_NOTE)
            id = usp_build_id_among(
                usp_slice(bytes_at(image, image->bias + header->p_vaddr), 0, header->p_filesz),
                header->p_align);
    }
    return id.size >= SHORTEST_HASH ? id : (struct usp_bytes){0};
}

/* Tools that rewrite a library keep its build id, but not the places and sizes of its segments. */
static uint64_t layout_of(const struct usp_image *image)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < image->header_count; i++)
        hash = (hash + image->headers[i].p_vaddr) * USP_HASH_MULTIPLIER + image->headers[i].p_memsz;
    return hash;
}

/* Where the bytes lie counts too, so an FDE's relative addresses mean the same. */
static uint32_t salt_of(struct usp_bytes bytes, uint64_t layout)
{
    uint64_t hash = (uintptr_t)bytes.data + layout * USP_HASH_MULTIPLIER;
    for (struct usp_cursor rest = usp_cursor_over(bytes); usp_cursor_left(&rest);) {
        uint64_t word =
            usp_cursor_left(&rest) >= sizeof(uint32_t) ? usp_read_u32(&rest) : usp_read_u8(&rest);
        hash = (hash ^ hash >> 32 ^ word) * USP_HASH_MULTIPLIER;
    }
    return (uint32_t)(hash >> 32) | 1;
}

bool usp_image_is_known(const struct usp_image *image)
{
    return image->is_permanent || build_id_of(image).size;
}

bool usp_image_salt(const struct usp_image *image, uint64_t address, uint32_t *salt)
{
    *salt = 0;
    if (image->is_permanent)
        return true;
    struct usp_bytes mark = build_id_of(image);
    uint64_t layout = mark.size ? layout_of(image) : 0;
    struct usp_dwarf_section section;
    struct usp_dwarf_record fde;
    if (!mark.size && find_fde(image, address, &section, &fde))
        mark = usp_read_bytes(&fde.body, usp_cursor_left(&fde.body));
    *salt = salt_of(mark, layout);
    return mark.size;
}

struct search {
    uint64_t address;
    struct usp_row *row;
    bool has_found;
};

static bool keep_if_there(void *context, const struct usp_row *row)
{
    struct search *search = context;
    search->has_found = usp_range_holds(row->addresses, search->address);
    if (search->has_found)
        *search->row = *row;
    return !search->has_found;
}

enum usp_rule_cfa usp_image_row(const struct usp_image *image, uint64_t address,
                                struct usp_row *row)
{
    struct usp_dwarf_section section;
    struct usp_dwarf_record record;
    struct usp_dwarf_cie cie;
    struct usp_dwarf_fde fde;
    struct search search = {address, row, false};
    if (!find_fde(image, address, &section, &record))
        return USP_RULE_NONE;
    if (usp_dwarf_read_cie(&section, record.cie_offset, &cie) ||
        usp_dwarf_read_fde(&section, &record, &cie, &fde))
        return USP_RULE_DAMAGED;
    if (!usp_range_holds(fde.addresses, address))
        return USP_RULE_NONE;
    usp_dwarf_run_fde(&section, &cie, &fde, keep_if_there, &search);
    row->addresses = fde.addresses;
    return search.has_found ? USP_RULE_SLOW : USP_RULE_DAMAGED;
}
