#include "object/elf.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"
#include "object/elf_machine.h"

#include <gelf.h>

/* Newer than the elf.h of glibc 2.36. */
enum {
    PROGRAM_HEADER_SFRAME = 0x6474e554
};

/* As much of the range as the file holds. */
static struct usp_bytes stored_bytes(struct usp_object *object, uint64_t offset, uint64_t size)
{
    struct usp_bytes bytes = usp_slice_up_to(object->image, offset, size);
    object->cut |= bytes.size < size;
    return bytes;
}

static void add_program_header(struct usp_object *object, const GElf_Phdr *header)
{
    struct usp_bytes bytes = stored_bytes(object, header->p_offset, header->p_filesz);
    if (header->p_type == PT_LOAD) {
        struct usp_segment segment = {
            .addresses = {header->p_vaddr, header->p_vaddr + header->p_memsz},
            .offset = header->p_offset,
            .bytes = bytes,
            .executable = header->p_flags & PF_X,
        };
        arrput(object->segments, segment);
    } else if (header->p_type == PT_GNU_EH_FRAME) {
        object->eh_frame_index = header->p_vaddr;
    } else if (header->p_type == PROGRAM_HEADER_SFRAME) {
        object->sframe = header->p_vaddr;
    } else if (header->p_type == PT_ARM_EXIDX && object->arch == &usp_arch_arm) {
        object->exidx = (struct usp_range){header->p_vaddr, header->p_vaddr + bytes.size};
    } else if (header->p_type == PT_DYNAMIC) {
        object->dynamic = bytes;
    } else if (header->p_type == PT_TLS) {
        object->tls_size = header->p_memsz;
        object->tls_alignment = header->p_align;
    } else if (header->p_type == PT_NOTE && !object->build_id.size) {
        object->build_id = usp_build_id_from_notes(bytes, header->p_align);
    }
}

static void add_section(struct usp_object *object, const GElf_Shdr *header, const char *name)
{
    struct usp_section section = {
        .name = name ? name : "",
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
        object->build_id = usp_build_id_from_notes(section.bytes, header->sh_addralign);
    arrput(object->sections, section);
}

static void read_headers(struct usp_object *object, const GElf_Ehdr *file_header)
{
    size_t count = 0;
    size_t names = 0;
    if (elf_getshdrnum(object->elf, &count) || elf_getshdrstrndx(object->elf, &names))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        GElf_Shdr header;
        if (!gelf_getshdr(elf_getscn(object->elf, i), &header))
            break;
        add_section(object, &header, elf_strptr(object->elf, names, header.sh_name));
    }
    object->cut |= file_header->e_shoff && arrlenu(object->sections) < file_header->e_shnum;

    if (elf_getphdrnum(object->elf, &count))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (gelf_getphdr(object->elf, (int)i, &header))
            add_program_header(object, &header);
    }
}

bool usp_elf_describe(struct usp_object *object, struct usp_error *error)
{
    GElf_Ehdr header;
    if (!object->elf || elf_kind(object->elf) != ELF_K_ELF || !gelf_getehdr(object->elf, &header))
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
