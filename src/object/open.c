/* The life of an object's file, whatever its format. */
#include "base/alloc.h"
#include "base/descriptor.h"
#include "base/file.h"
#include "object/elf.h"
#include "object/macho.h"
#include "object/reserve.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A copy of this much costs a library less than a descriptor and a mapping would. */
    SMALL_FILE_SIZE = 128 << 10
};

static struct usp_object *create(const char *root, const char *path, struct usp_error *error)
{
    struct usp_object *object = USP_TRY_NEW(struct usp_object);
    if (object) {
        object->path = usp_path_under(root, path);
        object->root = usp_try_strdup(root ?: "");
        object->path_in_root = usp_try_strdup(path);
        object->watched_fd = object->root_fd = -1;
        if (object->path && object->root && object->path_in_root)
            return object;
    }
    usp_object_destroy(object);
    usp_fail(error, "%s: %s", path, strerror(ENOMEM));
    return NULL;
}

static bool note_overwriting(const struct usp_object *object, struct usp_error *error)
{
    return usp_fail(error, "%s: it was overwritten while it was being read", object->path);
}

/* Takes over an object that has its image, and returns it if it is usable. */
static struct usp_object *describe(struct usp_object *object, const struct usp_arch *wanted,
                                   struct usp_error *error)
{
    bool is_usable = usp_is_macho(object) ? usp_macho_describe(object, wanted, error)
                                          : usp_elf_describe(object, error);
    if (usp_memory_ran_out())
        usp_fail(error, "%s: %s", object->path, strerror(ENOMEM));
    else if (usp_has_failed())
        note_overwriting(object, error);
    else if (is_usable)
        return object;
    usp_object_destroy(object);
    return NULL;
}

static bool differs_from_file(const struct usp_object *object, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && ((uint64_t)status.st_size != object->file_size ||
                                       status.st_mtim.tv_sec != object->modified.tv_sec ||
                                       status.st_mtim.tv_nsec != object->modified.tv_nsec);
}

static bool copy_image(struct usp_object *object, int fd, struct usp_error *error)
{
    object->image.data = object->owned_image = usp_try_realloc(NULL, object->image.size);
    if (!object->owned_image)
        return usp_fail(error, "%s: %s", object->path, strerror(ENOMEM));
    bool is_read =
        usp_read_fully(fd, object->image_offset, object->image.size, object->owned_image);
    int cause = errno;
    if (differs_from_file(object, fd))
        return note_overwriting(object, error);
    return is_read || usp_fail(error, "%s: %s", object->path, strerror(cause));
}

static bool take_image(struct usp_object *object, int fd, size_t most_copied,
                       struct usp_error *error)
{
    if (object->image.size <= USP_MAX(most_copied, usp_is_guest() ? SMALL_FILE_SIZE : 0))
        return copy_image(object, fd, error);
    if (usp_is_guest()) {
        object->reserve = usp_reserve_create(object->root, object->path_in_root, fd);
        object->image = object->reserve ? object->reserve->image : (struct usp_bytes){0};
    } else {
        void *mapping =
            mmap(NULL, object->image.size, PROT_READ, MAP_PRIVATE, fd, (off_t)object->image_offset);
        object->image.data = mapping == MAP_FAILED ? NULL : mapping;
    }
    return object->image.data || usp_fail(error, "%s: %s", object->path, strerror(errno));
}

static struct usp_object *create_for(const char *root, const char *path, int fd,
                                     struct usp_error *error)
{
    struct usp_object *object = create(root, path, error);
    if (!object)
        return NULL;
    struct stat status = {0};
    fstat(fd, &status);
    object->device = status.st_dev;
    object->inode = status.st_ino;
    object->modified = status.st_mtim;
    object->changed = status.st_ctim;
    object->image.size = object->file_size = (uint64_t)status.st_size;
    return object;
}

static struct usp_object *read_file(const char *root, const char *path, int fd, size_t most_copied,
                                    const struct usp_arch *wanted, struct usp_error *error)
{
    struct usp_object *object = create_for(root, path, fd, error);
    if (object && take_image(object, fd, most_copied, error))
        return describe(object, wanted, error);
    usp_object_destroy(object);
    return NULL;
}

struct usp_object *usp_object_open_inside(const char *path, int fd, struct usp_range offsets,
                                          size_t most_copied)
{
    struct usp_object *object = create_for(NULL, path, fd, NULL);
    if (!object)
        return NULL;
    object->image_offset = offsets.start;
    object->image.size = offsets.end - offsets.start;
    bool can_map = !usp_is_guest() && offsets.start % (uint64_t)getpagesize() == 0;
    if (offsets.end <= object->file_size &&
        take_image(object, fd, can_map ? most_copied : SIZE_MAX, NULL))
        return describe(object, NULL, NULL);
    usp_object_destroy(object);
    return NULL;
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

struct usp_object *usp_object_open_watched(const char *root, const char *path, size_t most_copied,
                                           struct usp_error *error)
{
    if (usp_is_guest())
        return usp_object_open_copying(root, path, 0, NULL, error);
    int fd = usp_open_regular(root, path, error);
    struct usp_object *object = fd < 0 ? NULL : read_file(root, path, fd, most_copied, NULL, error);
    if (!object) {
        usp_close_at(&fd);
        return NULL;
    }
    object->watched_fd = usp_descriptor_keep(fd);
    if (!usp_object_file_has_changed(object))
        return object;
    note_overwriting(object, error);
    usp_object_destroy(object);
    return NULL;
}

void usp_object_place(struct usp_object *object, const char *root, const char *path)
{
    int fd = usp_descriptor_keep(*root ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1);
    char *new_root = fd >= 0 ? usp_path_of_descriptor(fd) : usp_try_strdup(root);
    char *new_path = usp_try_strdup(path);
    object->root_fd = fd;
    bool has_both = new_root && new_path;
    free(has_both ? object->root : new_root);
    free(has_both ? object->path_in_root : new_path);
    if (has_both) {
        object->root = new_root;
        object->path_in_root = new_path;
    }
}

size_t usp_object_memory(const struct usp_object *object)
{
    return sizeof *object + USP_ARRAY_MEMORY(object->sections) +
           (object->macho ? USP_ARRAY_MEMORY(object->macho->function_starts) : 0) +
           (object->reserve                ? object->reserve->size
            : usp_object_is_copied(object) ? object->image.size
                                           : 0);
}

void usp_object_release_pages(const struct usp_object *object)
{
    if (object && !usp_object_is_copied(object) && !object->reserve)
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
    return object->watched_fd >= 0 && differs_from_file(object, object->watched_fd);
}

static void *replace_mapping_by_copy(void *context)
{
    struct usp_object *object = context;
    size_t size = object->image.size;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    if (pread(object->watched_fd, copy, size, (off_t)object->image_offset) != (ssize_t)size ||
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
    struct usp_object *object = create(NULL, name, error);
    if (!object) {
        free(image);
        return NULL;
    }
    object->owned_image = image;
    object->image = (struct usp_bytes){image, image ? size : 0};
    return describe(object, wanted, error);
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
    return usp_object_from_memory("[vdso]", usp_try_copy(header, size), size, error);
}

void usp_object_destroy(struct usp_object *object)
{
    if (!object)
        return;
    if (object->has_copier)
        pthread_join(object->copier, NULL);
    usp_macho_destroy(object->macho);
    if (object->image.data && !object->owned_image && !object->reserve)
        munmap((void *)object->image.data, object->image.size);
    usp_reserve_destroy(object->reserve);
    if (object->watched_fd >= 0)
        usp_descriptor_give_back(object->watched_fd);
    if (object->root_fd >= 0)
        usp_descriptor_give_back(object->root_fd);
    arrfree(object->segments);
    arrfree(object->sections);
    free(object->owned_image);
    free(object->path);
    free(object->root);
    free(object->path_in_root);
    free(object);
}
