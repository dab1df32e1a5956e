#include "object/source.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    END_SIZE = 2048,
    MOST_READ_AT_ONCE = 1 << 30, /* the kernel stops short of 2 GB */
    LONGEST_TICK_MS = 20,
};

/* Through `fd`, or else the mapping. For a page that has gone, the kernel then gives an error. */
static bool read_through(const struct usp_source *source, int fd, uint64_t offset, size_t size,
                         void *out)
{
    if (fd >= 0)
        return usp_read_fully(fd, offset, size, out);
    errno = ESTALE;
    for (size_t done = 0; done < size; done += MOST_READ_AT_ONCE) {
        size_t count = USP_MIN(size - done, MOST_READ_AT_ONCE);
        if (!source->pin ||
            process_vm_readv(gettid(), &(struct iovec){(uint8_t *)out + done, count}, 1,
                             &(struct iovec){(uint8_t *)source->pin + offset + done, count}, 1,
                             0) != (ssize_t)count)
            return false;
    }
    return true;
}

static bool sum_ends(const struct usp_source *source, int fd, uint32_t *checksum)
{
    uint8_t ends[2 * END_SIZE];
    uint64_t file_size = (uint64_t)source->status.st_size;
    size_t size = USP_MIN(file_size, END_SIZE);
    if (!read_through(source, fd, 0, size, ends) ||
        !read_through(source, fd, file_size - size, size, ends + size))
        return false;
    *checksum = libdeflate_crc32(0, ends, 2 * size);
    return true;
}

/* A file's times move a tick at a time, so a write in the tick of the last would go unseen. */
static void outwait_tick(const struct stat *status)
{
    enum {
        MILLISECOND = 1000 * 1000
    };
    for (unsigned i = 0; i < LONGEST_TICK_MS; i++) {
        uint64_t lead = usp_nanoseconds(status->st_mtim) - usp_clock_ns(CLOCK_REALTIME_COARSE);
        if (lead >= (uint64_t)LONGEST_TICK_MS * MILLISECOND)
            return;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
}

static bool hold_file(struct usp_source *source, int fd)
{
    source->fd = usp_descriptor_keep(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (source->fd >= 0)
        return true;
    void *pin = mmap(NULL, (size_t)source->status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    source->pin = pin == MAP_FAILED ? NULL : pin;
    return source->pin || errno != ENOMEM; /* on a file system without mmap, the path must do */
}

bool usp_source_init(struct usp_source *source, const char *root, const char *path, int fd)
{
    *source = (struct usp_source){.fd = -1};
    if (fstat(fd, &source->status) == 0) {
        outwait_tick(&source->status);
        source->root = usp_try_strdup(root ?: "");
        source->path = usp_try_strdup(path);
        errno = ENOMEM;
        if (source->root && source->path && sum_ends(source, fd, &source->checksum) &&
            hold_file(source, fd))
            return true;
    }
    int cause = errno;
    if (cause == ENOMEM)
        usp_fail_for_memory();
    usp_source_deinit(source);
    errno = cause;
    return false;
}

/* A host may close descriptors that are not its own, and then reuse their numbers. */
static bool leads_to_file(const struct usp_source *source, int fd, struct stat *now)
{
    return fd >= 0 && fstat(fd, now) == 0 && usp_is_same_file(now, &source->status);
}

void usp_source_deinit(struct usp_source *source)
{
    struct stat now;
    if (source->fd >= 0)
        usp_descriptor_give_back(leads_to_file(source, source->fd, &now) ? source->fd : -1);
    if (source->pin)
        munmap(source->pin, (size_t)source->status.st_size);
    free(source->root);
    free(source->path);
}

/*
 * Asked after a read, because a write moves the file's times before it changes a byte. A program
 * can set st_mtime back. It cannot set st_ctime, but a rename or an unlink moves that too. `now` is
 * NULL if the file's status is not to be had.
 */
static bool is_unchanged(const struct usp_source *source, int fd, const struct stat *now)
{
    const struct stat *old = &source->status;
    errno = ESTALE;
    if (now && (now->st_size != old->st_size ||
                usp_nanoseconds(now->st_mtim) != usp_nanoseconds(old->st_mtim)))
        return false;
    if (now && usp_nanoseconds(now->st_ctim) == usp_nanoseconds(old->st_ctim))
        return true;
    uint32_t checksum;
    if (!sum_ends(source, fd, &checksum))
        return false;
    errno = ESTALE;
    return checksum == source->checksum;
}

/* Returns false if `fd` does not lead to the file. Otherwise sets `is_read`, and errno if not. */
static bool try_descriptor(const struct usp_source *source, int fd, uint64_t offset, size_t size,
                           void *out, bool *is_read)
{
    struct stat now;
    *is_read = fd >= 0 && usp_read_fully(fd, offset, size, out);
    if (!leads_to_file(source, fd, &now))
        return false;
    *is_read = *is_read && is_unchanged(source, fd, &now);
    return true;
}

static bool read_without_descriptor(const struct usp_source *source, uint64_t offset, size_t size,
                                    void *out)
{
    USP_AUTO_CLOSE int fd = usp_open_regular(source->root, source->path, NULL);
    bool is_read;
    if (try_descriptor(source, fd, offset, size, out, &is_read))
        return is_read;
    if (!read_through(source, -1, offset, size, out))
        return false;
    struct stat now; /* a host that is out of descriptors can still ask for this */
    USP_AUTO_FREE char *path = usp_path_under(source->root, source->path);
    bool is_at_path = path && stat(path, &now) == 0 && usp_is_same_file(&now, &source->status);
    return is_unchanged(source, -1, is_at_path ? &now : NULL);
}

bool usp_source_read(struct usp_source *source, uint64_t offset, size_t size, void *out)
{
    if (source->is_lost)
        return usp_fail_to_fetch();
    bool is_read;
    if (!try_descriptor(source, source->fd, offset, size, out, &is_read))
        is_read = read_without_descriptor(source, offset, size, out);
    if (is_read)
        return true;
    if (errno == ENOMEM || usp_memory_ran_out())
        return usp_fail_for_memory();
    source->is_lost = true;
    return usp_fail_to_fetch();
}
