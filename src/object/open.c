/* The life of an object's file, whatever its format. */
#include "base/alloc.h"
#include "base/file.h"
#include "object/elf.h"
#include "object/macho.h"

#include <fcntl.h>
#include <libelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static struct usp_object *create(const char *root, const char *path)
{
    struct usp_object *object = USP_NEW(struct usp_object);
    object->path = usp_path_under(root, path);
    object->root = usp_strdup(root ?: "");
    object->path_in_root = usp_strdup(path);
    object->watched_fd = object->root_fd = -1;
    return object;
}

__attribute__((constructor)) static void initialise_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* libelf maps a file of any kind. */
static bool describe(struct usp_object *object, const struct usp_arch *wanted,
                     struct usp_error *error)
{
    object->image.data = (const uint8_t *)elf_rawfile(object->elf, &object->image.size);
    if (!object->image.data && elf_kind(object->elf) == ELF_K_ELF)
        return usp_fail(error, "%s: %s", object->path, elf_errmsg(-1));
    return object->image.data && usp_is_macho(object->image)
               ? usp_macho_describe(object, wanted, error)
               : usp_elf_describe(object, error);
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

static struct usp_object *read_file(const char *root, const char *path, int fd, size_t most_copied,
                                    const struct usp_arch *wanted, struct usp_error *error)
{
    struct usp_object *object = create(root, path);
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
    if (!describe(object, wanted, error)) {
        usp_object_destroy(object);
        return NULL;
    }
    /* The mapping is enough, and a profile can hold more files than there are descriptors. */
    elf_cntl(object->elf, ELF_C_FDDONE);
    return object;
}

struct usp_object *usp_object_open(const char *path, struct usp_error *error)
{
    return usp_object_open_copying(NULL, path, 0, NULL, error);
}

struct usp_object *usp_object_open_copying(const char *root, const char *path, size_t most_copied,
                                           const struct usp_arch *wanted, struct usp_error *error)
{
    USP_AUTO_CLOSE int fd = usp_open_regular(root, path, error);
    return fd < 0 ? NULL : read_file(root, path, fd, most_copied, wanted, error);
}

static bool can_be_spared(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 4 * 3;
}

struct usp_object *usp_object_open_watched(const char *root, const char *path, size_t most_copied,
                                           struct usp_error *error)
{
    int fd = usp_open_regular(root, path, error);
    if (fd < 0)
        return NULL;
    struct usp_object *object = read_file(root, path, fd, most_copied, NULL, error);
    if (!object || !can_be_spared(fd)) {
        close(fd);
        return object;
    }
    object->watched_fd = fd;
    if (!usp_object_file_has_changed(object))
        return object;
    usp_fail(error, "%s: it was overwritten while it was being read", object->path);
    usp_object_destroy(object);
    return NULL;
}

void usp_object_place(struct usp_object *object, const char *root, const char *path)
{
    int fd = *root ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0 && can_be_spared(fd))
        object->root_fd = fd;
    else
        usp_close_at(&fd);
    free(object->root);
    free(object->path_in_root);
    object->root = object->root_fd >= 0 ? usp_path_of_descriptor(fd) : usp_strdup(root);
    object->path_in_root = usp_strdup(path);
}

void usp_object_release_pages(const struct usp_object *object)
{
    if (object && !usp_object_is_copied(object))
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

static void *replace_mapping_by_copy(void *context)
{
    struct usp_object *object = context;
    size_t size = object->image.size;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    if (pread(object->watched_fd, copy, size, 0) != (ssize_t)size ||
        usp_object_file_has_changed(object) ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, object->image.data) == MAP_FAILED)
        munmap(copy, size);
    else /* Up to now, other threads have been reading the file itself. */
        object->has_late_copy = !usp_object_file_has_changed(object);
    return NULL;
}

void usp_object_copy_later(struct usp_object *object)
{
    object->has_copier = object->watched_fd >= 0 &&
                         !pthread_create(&object->copier, NULL, replace_mapping_by_copy, object);
}

bool usp_object_is_spoilt(const struct usp_object *object)
{
    return !object->owned_image && !object->has_late_copy && usp_object_file_has_changed(object);
}

struct usp_object *usp_object_from_memory(const char *name, void *image, size_t size,
                                          struct usp_error *error)
{
    return usp_object_part_from_memory(name, image, size, NULL, error);
}

struct usp_object *usp_object_part_from_memory(const char *name, void *image, size_t size,
                                               const struct usp_arch *wanted,
                                               struct usp_error *error)
{
    struct usp_object *object = create(NULL, name);
    object->owned_image = image;
    object->elf = elf_memory(image, size);
    if (describe(object, wanted, error))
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
    if (object->has_copier)
        pthread_join(object->copier, NULL);
    usp_macho_destroy(object->macho);
    elf_end(object->elf);
    usp_close_at(&object->watched_fd);
    usp_close_at(&object->root_fd);
    arrfree(object->segments);
    arrfree(object->sections);
    free(object->owned_image);
    free(object->path);
    free(object->root);
    free(object->path_in_root);
    free(object);
}
