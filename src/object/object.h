/*
 * An executable or library, in terms that do not depend on its format. All fields are set when it
 * is opened and never change, so threads may share one. Addresses are the file's own.
 *
 * A library does not map a file, which would raise SIGBUS in its host if the file shrank. It
 * reserves memory for the image, and fills that when asked. So in library code the bytes of
 * `image`, of a segment, of a section or from usp_object_bytes_at say only where something is and
 * how large: pass them through usp_object_fetch before reading them. Section names and `dynamic`
 * are ready.
 */
#pragma once

#include "arch/arch.h"
#include "base/error.h"
#include "object/build_id.h"

#include <pthread.h>
#include <time.h>

enum {
    /* A copy of this much takes some 20 ms, which a sampler can spare. */
    USP_LARGEST_COPY = 32 << 20,
    USP_PEEK_SIZE = 16 << 10,
};

struct usp_segment {
    struct usp_range addresses;
    uint64_t offset;
    uint64_t alignment;
    struct usp_bytes bytes; /* as much as the file holds */
    bool executable;
};

struct usp_section {
    const char *name;
    struct usp_range addresses;
    struct usp_bytes bytes; /* as stored, so maybe compressed; none if the file lacks them */
    uint32_t type;          /* sh_type */
    uint32_t link;          /* sh_link, an index into `sections` that may be out of range */
    uint64_t entry_size;
    bool executable;
    bool compressed;
};

struct usp_object {
    char *path;
    const struct usp_arch *arch;
    struct usp_bytes image;
    struct usp_build_id build_id;
    struct usp_segment *segments; /* stb_ds array of the loadable ones */
    struct usp_section *sections; /* stb_ds array, by ELF index; empty if they were stripped */
    struct usp_bytes section_names;
    uint64_t entry;
    uint64_t eh_frame_index;  /* the address of PT_GNU_EH_FRAME, or 0 */
    uint64_t sframe;          /* the address of PT_GNU_SFRAME, or 0 */
    struct usp_range exidx;   /* PT_ARM_EXIDX */
    struct usp_bytes dynamic; /* PT_DYNAMIC */
    uint64_t tls_size;        /* of PT_TLS in memory */
    uint64_t tls_alignment;
    struct usp_macho *macho; /* NULL for ELF */
    bool relocatable;        /* a .o file, which has no addresses yet */
    bool cut;                /* the headers describe more than the file holds */
    uint64_t device;         /* of the file, or 0 for an image in memory */
    uint64_t inode;
    uint64_t file_size;
    uint64_t image_offset; /* in the file; 0 unless it lies inside another */

    /* Where it was found, which is where the paths in it lead: see base/file.h. */
    char *root;
    char *path_in_root;
    int root_fd; /* keeps a process's root after the process has gone; or -1 */

    /* The image is a copy, or reserved, or else mapped. */
    void *owned_image;
    struct usp_reserve *reserve;
    bool has_copier; /* see usp_object_copy_later */
    pthread_t copier;
    _Atomic bool has_late_copy;
    int watched_fd; /* or -1 */
    struct timespec modified;
    struct timespec changed; /* st_ctim */
};

/*
 * Each returns NULL, with the path and the cause in `error`, if it is no usable object. In a
 * library it also does after any failure of base/failure.h.
 */
struct usp_object *usp_object_open(const char *path, struct usp_error *error);
/*
 * Copies the bytes if they are at most `most_copied`. Mapped ones change with the file. A
 * library also copies any that are small. `wanted`
 * picks the part of a universal file, and may be NULL.
 */
struct usp_object *usp_object_open_copying(const char *root, const char *path, size_t most_copied,
                                           const struct usp_arch *wanted, struct usp_error *error);
/*
 * Copies likewise, and keeps a descriptor to learn whether the file is written to later. A library
 * needs neither, as its objects never change, so there this is usp_object_open with a root.
 */
struct usp_object *usp_object_open_watched(const char *root, const char *path, size_t most_copied,
                                           struct usp_error *error);
/* Opens what lies at `offsets` of the file that is open as `fd`. A library always copies it. */
struct usp_object *usp_object_open_inside(const char *path, int fd, struct usp_range offsets,
                                          size_t most_copied);
/* For a file that was reached by a way round, before it is shared: says where it belongs. */
void usp_object_place(struct usp_object *object, const char *root, const char *path);
/* Takes over `image`, which came from malloc, even when it fails. */
struct usp_object *usp_object_from_memory(const char *name, void *image, size_t size,
                                          struct usp_error *error);
struct usp_object *usp_object_part_from_memory(const char *name, void *image, size_t size,
                                               const struct usp_arch *wanted,
                                               struct usp_error *error);
/* The vDSO that the kernel gave this process. */
struct usp_object *usp_object_open_vdso(struct usp_error *error);
void usp_object_destroy(struct usp_object *object);

/*
 * Returns `part` once it can be read, which it then can for as long as the object lasts. Returns
 * none if the file has changed or shrunk, and notes that as base/failure.h says. Any thread may
 * call this. It is cheap for what has been fetched before, and does nothing for an object that is
 * mapped or copied, or for bytes outside the image.
 */
USP_MUST_CHECK struct usp_bytes usp_object_fetch(const struct usp_object *object,
                                                 struct usp_bytes part);
/* Fetches as many of the `most` bytes at `address` as its segment has. */
USP_MUST_CHECK struct usp_bytes usp_object_fetch_at(const struct usp_object *object,
                                                    uint64_t address, uint64_t most);
/* Fetches as much at `address` as decoding one instruction may look at. */
USP_MUST_CHECK struct usp_bytes usp_object_code_at(const struct usp_object *object,
                                                   uint64_t address);
/* Reads `part` into `out`, and keeps no memory for it. Fails as usp_object_fetch does. */
USP_MUST_CHECK bool usp_object_copy_out(const struct usp_object *object, struct usp_bytes part,
                                        void *out);
/*
 * For reading through much without keeping it: `bytes` from `offset` on, or the first USP_PEEK_SIZE
 * of those in `buffer`. None at their end, or on failure.
 */
struct usp_bytes usp_object_peek(const struct usp_object *object, struct usp_bytes bytes,
                                 size_t offset, uint8_t buffer[USP_PEEK_SIZE]);
/* As memmem does, for a few bytes, and keeps nothing. Moves `offset` on to the next match. */
bool usp_object_search(const struct usp_object *object, struct usp_bytes bytes,
                       struct usp_bytes wanted, size_t *offset);
/* Gives back what was fetched of its sections, to which nothing may point any more. */
void usp_object_forget_fetched(const struct usp_object *object);
/* Whether a fetch has found the file changed. All that need the file fail from then on. */
bool usp_object_is_lost(const struct usp_object *object);
/* Roughly the memory that it holds. */
size_t usp_object_memory(const struct usp_object *object);

/* Stops counting a mapped file's pages as this process's. They come back when next read. */
void usp_object_release_pages(const struct usp_object *object);

bool usp_object_file_is_deleted(const struct usp_object *object); /* if it is watched */
/* Whether a watched file has been written to since it was opened. */
bool usp_object_file_has_changed(const struct usp_object *object);
/*
 * Starts a thread that puts a copy of a watched file in the place of its mapping. The object can be
 * used meanwhile.
 */
void usp_object_copy_later(struct usp_object *object);

static inline bool usp_object_is_copied(const struct usp_object *object)
{
    return object->owned_image || object->has_copier;
}

/* Whether that has happened, and the object has no copy, so its bytes are another file's. */
bool usp_object_is_spoilt(const struct usp_object *object);

/* The section of that name that has contents, or NULL. ".debug_x" also finds ".zdebug_x". */
const struct usp_section *usp_object_section(const struct usp_object *object, const char *name);
/* The executable section that holds `address`, or NULL. */
const struct usp_section *usp_object_code_section(const struct usp_object *object,
                                                  uint64_t address);
/* False for a separate debug file. */
bool usp_object_has_code(const struct usp_object *object);
/* The segment that holds `address`, or NULL. */
const struct usp_segment *usp_object_segment(const struct usp_object *object, uint64_t address);
/* The file's bytes from `address` to the end of its segment, or none. */
struct usp_bytes usp_object_bytes_at(const struct usp_object *object, uint64_t address);
/* The address at which the byte at a file offset is loaded. */
bool usp_object_address_of(const struct usp_object *object, uint64_t offset, uint64_t *address);
/* The value of the first dynamic entry with this DT_ tag. */
bool usp_object_dynamic(const struct usp_object *object, int64_t tag, uint64_t *value);
/* The file's bytes from the address that such an entry gives, or none. */
struct usp_bytes usp_object_dynamic_bytes(const struct usp_object *object, int64_t tag);
