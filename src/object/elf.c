/* Opens an ELF file and describes it as an object. */
#include "base/alloc.h"
#include "base/cursor.h"
#include "base/file.h"
#include "object/elf_machine.h"
#include "object/object.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Newer than the elf.h of glibc 2.36. */
enum {
    PROGRAM_HEADER_SFRAME = 0x6474e554
};

/* As much of the range as the file holds. */
static struct usp_bytes stored_bytes(struct usp_object *object, uint64_t offset, uint64_t size)
{
    struct usp_cursor cursor = usp_cursor_at(object->image, offset);
    struct usp_bytes bytes = usp_read_bytes(&cursor, USP_MIN(size, usp_cursor_left(&cursor)));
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
        (header->sh_flags & SHF_COMPRESSED) || !strncmp(section.name, ".zdebug", strlen(".zdebug"));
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

static bool describe(struct usp_object *object, struct usp_error *error)
{
    GElf_Ehdr header;
    if (!object->elf || elf_kind(object->elf) != ELF_K_ELF || !gelf_getehdr(object->elf, &header))
        return usp_fail(error, "%s: not an ELF file, or its header is damaged", object->path);
    struct usp_error refusal;
    object->arch = usp_elf_arch(&header, &refusal);
    if (!object->arch)
        return usp_fail(error, "%s: %s", object->path, refusal.message);
    object->image.data = (const uint8_t *)elf_rawfile(object->elf, &object->image.size);
    if (!object->image.data)
        return usp_fail(error, "%s: %s", object->path, elf_errmsg(-1));
    object->entry = header.e_entry;
    object->relocatable = header.e_type == ET_REL;
    read_headers(object, &header);
    return true;
}

static struct usp_object *create(const char *path)
{
    struct usp_object *object = USP_NEW(struct usp_object);
    object->path = usp_strdup(path);
    object->watched_fd = -1;
    return object;
}

__attribute__((constructor)) static void initialise_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* Returns NULL if the file has fewer bytes by now. */
static void *copy_of(int fd, size_t size)
{
    void *copy = usp_realloc(NULL, size);
    if (pread(fd, copy, size, 0) == (ssize_t)size)
        return copy;
    free(copy);
    return NULL;
}

static struct usp_object *read_file(const char *path, int fd, size_t most_copied,
                                    struct usp_error *error)
{
    struct usp_object *object = create(path);
    struct stat status = {0};
    fstat(fd, &status);
    object->device = status.st_dev;
    object->inode = status.st_ino;
    object->modified = status.st_mtim;
    size_t size = (size_t)status.st_size;
    if (size && size <= most_copied)
        object->owned_image = copy_of(fd, size);
    object->elf = object->owned_image ? elf_memory(object->owned_image, size)
                                      : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!describe(object, error)) {
        usp_object_destroy(object);
        return NULL;
    }
    /* The mapping is enough, and a profile can hold more files than there are descriptors. */
    elf_cntl(object->elf, ELF_C_FDDONE);
    return object;
}

struct usp_object *usp_object_open(const char *path, struct usp_error *error)
{
    return usp_object_open_copying(path, 0, error);
}

struct usp_object *usp_object_open_copying(const char *path, size_t most_copied,
                                           struct usp_error *error)
{
    int fd = usp_open_regular(path, error);
    if (fd < 0)
        return NULL;
    struct usp_object *object = read_file(path, fd, most_copied, error);
    close(fd);
    return object;
}

static bool can_be_spared(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 4 * 3;
}

struct usp_object *usp_object_open_watched(const char *path, size_t most_copied,
                                           struct usp_error *error)
{
    int fd = usp_open_regular(path, error);
    if (fd < 0)
        return NULL;
    struct usp_object *object = read_file(path, fd, most_copied, error);
    if (!object || !can_be_spared(fd)) {
        close(fd);
        return object;
    }
    object->watched_fd = fd;
    if (!usp_object_file_has_changed(object))
        return object;
    usp_fail(error, "%s: it was overwritten while it was being read", path);
    usp_object_destroy(object);
    return NULL;
}

void usp_object_release_pages(const struct usp_object *object)
{
    if (object && !object->owned_image)
        madvise((void *)object->image.data, object->image.size, MADV_DONTNEED);
}

bool usp_object_file_is_deleted(const struct usp_object *object)
{
    struct stat status;
    return object->watched_fd >= 0 && fstat(object->watched_fd, &status) == 0 && !status.st_nlink;
}

/* Not by st_ctime, which a rename or an unlink moves too. */
bool usp_object_file_has_changed(const struct usp_object *object)
{
    struct stat status;
    return object->watched_fd >= 0 && fstat(object->watched_fd, &status) == 0 &&
           ((size_t)status.st_size != object->image.size ||
            status.st_mtim.tv_sec != object->modified.tv_sec ||
            status.st_mtim.tv_nsec != object->modified.tv_nsec);
}

bool usp_object_is_spoilt(const struct usp_object *object)
{
    return !object->owned_image && usp_object_file_has_changed(object);
}

struct usp_object *usp_object_from_memory(const char *name, void *image, size_t size,
                                          struct usp_error *error)
{
    struct usp_object *object = create(name);
    object->owned_image = image;
    object->elf = elf_memory(image, size);
    if (describe(object, error))
        return object;
    usp_object_destroy(object);
    return NULL;
}

struct usp_object *usp_object_open_vdso(struct usp_error *error)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64) {
        usp_fail(error, "[vdso]: this process has none");
        return NULL;
    }
    /* The kernel maps the whole file, and the section headers come last. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return usp_object_from_memory("[vdso]", memcpy(usp_realloc(NULL, size), header, size), size,
                                  error);
}

void usp_object_destroy(struct usp_object *object)
{
    if (!object)
        return;
    elf_end(object->elf);
    if (object->watched_fd >= 0)
        close(object->watched_fd);
    arrfree(object->segments);
    arrfree(object->sections);
    free(object->owned_image);
    free(object->path);
    free(object);
}
