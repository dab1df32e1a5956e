/* The layouts are those of the gABI, "Object Files". */
#include "object/elf.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"
#include "object/elf_machine.h"

enum {
    PROGRAM_HEADER_SFRAME = 0x6474e554, /* newer than the elf.h of glibc 2.36 */
    MOST_READ_OF_PART = 1 << 20,        /* of the dynamic entries, and of a stretch of notes */
};

/* As much of the range as the file holds. */
static struct usp_bytes stored_bytes(struct usp_object *object, uint64_t offset, uint64_t size)
{
    struct usp_bytes bytes = usp_slice_up_to(object->image, offset, size);
    object->cut |= bytes.size < size;
    return bytes;
}

static struct usp_bytes start_of(const struct usp_object *object, struct usp_bytes part)
{
    return usp_object_fetch(object, usp_slice_up_to(part, 0, MOST_READ_OF_PART));
}

static void add_program_header(struct usp_object *object, const Elf64_Phdr *header)
{
    struct usp_bytes bytes = stored_bytes(object, header->p_offset, header->p_filesz);
    if (header->p_type == PT_LOAD) {
        struct usp_segment segment = {
            .addresses = {header->p_vaddr, header->p_vaddr + header->p_memsz},
            .offset = header->p_offset,
            .alignment = header->p_align,
            .bytes = bytes,
            .executable = header->p_flags & PF_X,
        };
        USP_TRY_PUT(object->segments, segment);
    } else if (header->p_type == PT_GNU_EH_FRAME) {
        object->eh_frame_index = header->p_vaddr;
    } else if (header->p_type == PROGRAM_HEADER_SFRAME) {
        object->sframe = header->p_vaddr;
    } else if (header->p_type == PT_ARM_EXIDX && object->arch == &usp_arch_arm) {
        object->exidx = (struct usp_range){header->p_vaddr, header->p_vaddr + bytes.size};
    } else if (header->p_type == PT_DYNAMIC) {
        object->dynamic = start_of(object, bytes);
    } else if (header->p_type == PT_TLS) {
        object->tls_size = header->p_memsz;
        object->tls_alignment = header->p_align;
    } else if (header->p_type == PT_NOTE && !object->build_id.size) {
        object->build_id = usp_build_id_from_notes(start_of(object, bytes), header->p_align);
    }
}

static void add_section(struct usp_object *object, const Elf64_Shdr *header, const char *name)
{
    struct usp_section section = {
        .name = name,
        .addresses = {header->sh_addr, header->sh_addr + header->sh_size},
        .type = header->sh_type,
        .link = header->sh_link,
        .entry_size = header->sh_entsize,
        .executable = header->sh_flags & SHF_EXECINSTR,
    };
    section.compressed =
        (header->sh_flags & SHF_COMPRESSED) || usp_starts_with(section.name, ".zdebug");
    if (header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL)
        section.bytes = stored_bytes(object, header->sh_offset, header->sh_size);
    if (header->sh_type == SHT_NOTE && !object->build_id.size)
        object->build_id =
            usp_build_id_from_notes(start_of(object, section.bytes), header->sh_addralign);
    USP_TRY_PUT(object->sections, section);
}

static Elf64_Shdr read_section_header(const struct usp_object *object, struct usp_cursor *cursor)
{
    size_t word = object->arch->word_size;
    Elf64_Shdr header;
    header.sh_name = usp_read_u32(cursor);
    header.sh_type = usp_read_u32(cursor);
    header.sh_flags = usp_read_unsigned(cursor, word);
    header.sh_addr = usp_read_unsigned(cursor, word);
    header.sh_offset = usp_read_unsigned(cursor, word);
    header.sh_size = usp_read_unsigned(cursor, word);
    header.sh_link = usp_read_u32(cursor);
    header.sh_info = usp_read_u32(cursor);
    header.sh_addralign = usp_read_unsigned(cursor, word);
    header.sh_entsize = usp_read_unsigned(cursor, word);
    return header;
}

static Elf64_Phdr read_program_header(const struct usp_object *object, struct usp_cursor *cursor)
{
    if (object->arch->word_size == 8) {
        Elf64_Phdr wide;
        usp_read_into(cursor, sizeof wide, &wide);
        return wide;
    }
    Elf32_Phdr narrow;
    usp_read_into(cursor, sizeof narrow, &narrow);
    return (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                        narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
}

/* A table of headers, or none if the file does not hold it whole. */
static struct usp_bytes table_at(struct usp_object *object, uint64_t offset, uint64_t count,
                                 size_t entry_size)
{
    if (!offset || !count)
        return (struct usp_bytes){0};
    struct usp_cursor cursor = usp_cursor_at(object->image, offset);
    struct usp_bytes table = usp_read_array(&cursor, count, entry_size);
    object->cut |= cursor.failed;
    return usp_object_fetch(object, table);
}

/* Up to the last terminator, so that any offset in them starts a string. */
static struct usp_bytes section_names(const struct usp_object *object, struct usp_cursor cursor)
{
    Elf64_Shdr header = read_section_header(object, &cursor);
    if (header.sh_type != SHT_STRTAB)
        return (struct usp_bytes){0};
    struct usp_bytes names =
        usp_object_fetch(object, usp_slice(object->image, header.sh_offset, header.sh_size));
    const uint8_t *last = names.size ? memrchr(names.data, 0, names.size) : NULL;
    return (struct usp_bytes){names.data, last ? (size_t)(last - names.data) : 0};
}

static void read_headers(struct usp_object *object, const Elf64_Ehdr *file)
{
    bool is_wide = object->arch->word_size == 8;
    size_t size = is_wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    /* Numbers that are too large for the file's header stand in that of the first section. */
    struct usp_cursor cursor = usp_cursor_over(table_at(object, file->e_shoff, 1, size));
    Elf64_Shdr first = read_section_header(object, &cursor);
    struct usp_bytes table = table_at(object, file->e_shoff, file->e_shnum ?: first.sh_size, size);
    uint64_t names_index = file->e_shstrndx == SHN_XINDEX ? first.sh_link : file->e_shstrndx;
    struct usp_bytes names = section_names(object, usp_cursor_at(table, names_index * size));
    object->section_names = (struct usp_bytes){names.data, names.size + 1};
    for (cursor = usp_cursor_over(table); usp_cursor_left(&cursor) && !usp_has_failed();) {
        Elf64_Shdr header = read_section_header(object, &cursor);
        add_section(object, &header,
                    header.sh_name < names.size ? (const char *)names.data + header.sh_name : "");
    }

    table =
        table_at(object, file->e_phoff, file->e_phnum == PN_XNUM ? first.sh_info : file->e_phnum,
                 is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
    for (cursor = usp_cursor_over(table); usp_cursor_left(&cursor) && !usp_has_failed();) {
        Elf64_Phdr header = read_program_header(object, &cursor);
        add_program_header(object, &header);
    }
}

/* Of a big-endian file, which is refused, only the identification and the machine are right. */
static bool read_file_header(const struct usp_object *object, Elf64_Ehdr *header)
{
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_fetch(object, usp_slice_up_to(object->image, 0, sizeof *header)));
    const uint8_t *id = header->e_ident;
    usp_read_into(&cursor, offsetof(Elf64_Ehdr, e_entry), header);
    size_t word = id[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    header->e_entry = usp_read_unsigned(&cursor, word);
    header->e_phoff = usp_read_unsigned(&cursor, word);
    header->e_shoff = usp_read_unsigned(&cursor, word);
    size_t rest = offsetof(Elf64_Ehdr, e_flags);
    usp_read_into(&cursor, sizeof *header - rest, (uint8_t *)header + rest);
    if (id[EI_DATA] == ELFDATA2MSB)
        header->e_machine = __builtin_bswap16(header->e_machine);
    return !cursor.failed && !memcmp(id, ELFMAG, SELFMAG) && id[EI_VERSION] == EV_CURRENT &&
           (id[EI_CLASS] == ELFCLASS32 || id[EI_CLASS] == ELFCLASS64) &&
           (id[EI_DATA] == ELFDATA2LSB || id[EI_DATA] == ELFDATA2MSB);
}

bool usp_elf_describe(struct usp_object *object, struct usp_error *error)
{
    Elf64_Ehdr header;
    if (!read_file_header(object, &header))
        return usp_fail(error, "%s: not an ELF file or a Mach-O file, or its header is damaged",
                        object->path);
    struct usp_error refusal;
    object->arch = usp_elf_arch(&header, &refusal);
    if (!object->arch)
        return usp_fail(error, "%s: %s", object->path, refusal.message);
    object->entry = header.e_entry;
    object->relocatable = header.e_type == ET_REL;
    read_headers(object, &header);
    return true;
}
