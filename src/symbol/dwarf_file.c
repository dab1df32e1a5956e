#include "symbol/dwarf_file.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/file.h"
#include "object/compressed.h"
#include "object/debug_file.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* All that names and lines need. Locations and macros, often half of the bytes, are left alone. */
static const char *const needed_sections[] = {
    ".debug_info",        ".debug_abbrev", ".debug_line",   ".debug_str",      ".debug_line_str",
    ".debug_str_offsets", ".debug_addr",   ".debug_ranges", ".debug_rnglists", ".debug_aranges",
};

enum {
    LONGEST_SECTION_NAME = 24,
    /* Also the null section, the section of names, and a placeholder. */
    MOST_SECTIONS = USP_COUNT(needed_sections) + 3,
    NAMES_INDEX = 1,
    HUGE_PAGE_SIZE = 2 << 20,
    LONGEST_STAND_IN = 32, /* see link_split_unit() */
};

/* The start of an ELF file in memory. The contents of the sections follow. */
struct image_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[MOST_SECTIONS];
    char names[MOST_SECTIONS][LONGEST_SECTION_NAME];
};

static void add_section(struct image_headers *headers, const char *name, uint32_t type,
                        size_t offset, size_t size)
{
    size_t index = headers->file.e_shnum++;
    memcpy(headers->names[index], name, strlen(name) + 1);
    headers->sections[index] = (Elf64_Shdr){
        .sh_name = index * LONGEST_SECTION_NAME,
        .sh_type = type,
        .sh_offset = offset,
        .sh_size = size,
    };
}

static void start_image(struct image_headers *headers)
{
    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct image_headers, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = NAMES_INDEX,
        .e_shstrndx = NAMES_INDEX,
    };
    add_section(headers, ".shstrtab", SHT_STRTAB, offsetof(struct image_headers, names),
                sizeof headers->names);
    /* Never read. Without it libdw would refuse a dwz file that has only strings, or nothing. */
    add_section(headers, ".debug_frame", SHT_PROGBITS, 0, 1);
}

/* Unlike the heap, this can fail softly, and costs nothing until a size proves to be true. */
static bool map_image(struct usp_dwarf_file *file, size_t size)
{
    bool large = size >= HUGE_PAGE_SIZE / 2;
    if (large)
        size += -size % HUGE_PAGE_SIZE;
    void *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED)
        return false;
    if (large)
        madvise(image, size, MADV_HUGEPAGE);
    file->image = image;
    file->image_size = size;
    return true;
}

/*
 * libdw 0.188 cannot read zstd, and expands every section with zlib, at half libdeflate's speed.
 * So it gets an ELF file of its own; an empty one if `object` is NULL.
 */
static Elf *expand(struct usp_dwarf_file *file, const struct usp_object *object)
{
    const struct usp_section *sections[USP_COUNT(needed_sections)];
    size_t total = sizeof(struct image_headers);
    for (size_t i = 0; i < USP_COUNT(sections); i++) {
        sections[i] = object ? usp_object_section(object, needed_sections[i]) : NULL;
        if (sections[i])
            total += usp_section_expanded_size(object, sections[i]) + 1;
    }
    if (!map_image(file, total + LONGEST_STAND_IN))
        return NULL;
    start_image(file->image);
    size_t offset = sizeof(struct image_headers);
    for (size_t i = 0; i < USP_COUNT(sections); i++) {
        if (!sections[i])
            continue;
        size_t size = usp_section_expanded_size(object, sections[i]);
        if (usp_section_expand(object, sections[i], (uint8_t *)file->image + offset))
            add_section(file->image, needed_sections[i], SHT_PROGBITS, offset, size);
        offset += size + 1; /* a zero, which ends any string that damage has left open */
    }
    file->elf = elf_memory(file->image, total);
    return file->elf;
}

static bool is_usable_in_place(const struct usp_object *object)
{
    USP_EACH (section, object->sections) {
        bool holds_strings =
            !strcmp(section->name, ".debug_str") || !strcmp(section->name, ".debug_line_str");
        struct usp_bytes bytes = section->bytes;
        if (section->compressed || (holds_strings && bytes.size && bytes.data[bytes.size - 1]))
            return false;
    }
    return usp_object_section(object, ".debug_info");
}

static struct usp_dwarf_file *open_alone(const struct usp_object *object, bool must_copy)
{
    struct usp_dwarf_file *file = USP_NEW(struct usp_dwarf_file);
    Elf *elf =
        object && !must_copy && is_usable_in_place(object) ? object->elf : expand(file, object);
    file->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (file->dwarf) {
        dwarf_new_oom_handler(file->dwarf, usp_out_of_memory);
        return file;
    }
    usp_dwarf_file_destroy(file);
    return NULL;
}

/* A relative name counts from the debug file itself, not from a .build-id link to it. */
static struct usp_object *open_beside(const struct usp_object *object, const char *name,
                                      const struct usp_build_id *id)
{
    USP_AUTO_FREE char *resolved = usp_resolve_in(object->root, object->path_in_root);
    const char *own = resolved ?: object->path_in_root;
    const char *last_slash = strrchr(own, '/');
    USP_AUTO_FREE char *path =
        usp_format("%.*s%s", last_slash ? (int)(last_slash + 1 - own) : 0, own, name);
    return usp_debug_file_open_if_id(id, object->root, path);
}

static struct usp_object *find_shared(const struct usp_object *object, const char *root,
                                      struct usp_downloads *downloads)
{
    const struct usp_section *link = usp_object_section(object, ".gnu_debugaltlink");
    if (!link)
        return NULL;
    struct usp_cursor cursor = usp_cursor_over(link->bytes);
    const char *name = usp_read_string(&cursor);
    struct usp_build_id id = usp_build_id_from(usp_read_bytes(&cursor, usp_cursor_left(&cursor)));
    struct usp_object *shared =
        *name == '/' ? usp_debug_file_open_if_id(&id, *object->root ? object->root : root, name)
                     : open_beside(object, name, &id);
    if (!shared)
        shared = usp_debug_file_open_by_id(&id, root);
    if (!shared && *object->root)
        shared = usp_debug_file_open_by_id(&id, object->root);
    return shared ? shared : usp_debuginfod_open(&id, downloads);
}

struct usp_dwarf_file *usp_dwarf_file_open(const struct usp_object *object, const char *root,
                                           struct usp_downloads *downloads)
{
    struct usp_dwarf_file *file =
        usp_object_section(object, ".debug_info") ? open_alone(object, false) : NULL;
    if (!file)
        return NULL;
    file->object = object;
    file->root = *object->root ? object->root : root;
    /* If there is none, an empty one keeps libdw from opening whatever the link names. */
    file->shared_object = find_shared(object, root, downloads);
    file->shared = open_alone(file->shared_object, false);
    if (!file->shared) {
        usp_dwarf_file_destroy(file);
        return NULL;
    }
    dwarf_setalt(file->dwarf, file->shared->dwarf);
    dwarf_setalt(file->shared->dwarf, file->shared->dwarf); /* it may have a link too */
    return file;
}

static void close_alone(struct usp_dwarf_file *file)
{
    if (!file)
        return;
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    if (file->image)
        munmap(file->image, file->image_size);
    free(file);
}

void usp_dwarf_file_destroy(struct usp_dwarf_file *file)
{
    if (!file)
        return;
    struct usp_dwarf_file *shared = file->shared;
    struct usp_object *shared_object = file->shared_object;
    close_alone(file->copy);
    close_alone(file);
    close_alone(shared);
    usp_object_destroy(shared_object);
}

const char *usp_dwarf_string(Dwarf_Die *die, unsigned attribute_name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, attribute_name, &attribute));
}

static const char *split_name(Dwarf_Die *unit)
{
    return usp_dwarf_string(unit, dwarf_hasattr(unit, DW_AT_dwo_name) ? DW_AT_dwo_name
                                                                      : DW_AT_GNU_dwo_name);
}

static int open_split_file(const struct usp_dwarf_file *file, Dwarf_Die *unit)
{
    const char *name = split_name(unit);
    if (!name)
        return -1;
    USP_AUTO_FREE char *path =
        usp_path_under(*name == '/' ? NULL : usp_dwarf_string(unit, DW_AT_comp_dir), name);
    return *path == '/' ? usp_open_regular(file->root, path, NULL) : -1;
}

/*
 * libdw takes no descriptor for a .dwo: it opens whatever the unit names, even a FIFO, or a file
 * outside the root. So for that moment the name in our image is that of the descriptor.
 */
static Dwarf_Die link_split_unit(struct usp_dwarf_file *file, Dwarf_Die *unit, int fd)
{
    Dwarf_Die split = {0};
    USP_AUTO_FREE char *stand_in = usp_path_of_descriptor(fd);
    size_t offset = (uintptr_t)split_name(unit) - (uintptr_t)file->image;
    if (offset > file->image_size - LONGEST_STAND_IN)
        return split;
    char *name = (char *)file->image + offset;
    char original[LONGEST_STAND_IN];
    memcpy(original, name, sizeof original);
    snprintf(name, sizeof original, "%s", stand_in);
    if (split_name(unit) == name)
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    memcpy(name, original, sizeof original);
    return split;
}

/* One with the same contents, in an image that may be written to; or NULL. */
static struct usp_dwarf_file *writable(struct usp_dwarf_file *file)
{
    if (!file->image && !file->copy && (file->copy = open_alone(file->object, true)))
        dwarf_setalt(file->copy->dwarf, file->shared->dwarf);
    return file->image ? file : file->copy;
}

Dwarf_Die usp_dwarf_full_unit(struct usp_dwarf_file *file, Dwarf_Die *unit)
{
    USP_AUTO_CLOSE int fd = open_split_file(file, unit);
    struct usp_dwarf_file *holder = fd < 0 ? NULL : writable(file);
    Dwarf_Die skeleton;
    if (!holder || !dwarf_offdie(holder->dwarf, dwarf_dieoffset(unit), &skeleton))
        return *unit;
    Dwarf_Die split = link_split_unit(holder, &skeleton, fd);
    if (!split.addr)
        return *unit;
    dwarf_setalt(dwarf_cu_getdwarf(split.cu), file->shared->dwarf);
    return split;
}
