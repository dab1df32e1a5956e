#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40,                                    /* as in Linux */
    HOLD = O_PATH | O_CLOEXEC,                          /* refers to a file without opening it */
    READ = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK /* a lease must not keep us waiting */
};

/* From openat2(2) and statfs(2), as the library is built without the kernel's headers. */
struct open_request {
    uint64_t flags, mode, resolve;
};

enum {
    NO_MAGIC_LINKS = 0x02,
    IN_ROOT = 0x10,
    PROC_MAGIC = 0x9fa0,
    SYSFS_MAGIC = 0x62656572,
    DEBUGFS_MAGIC = 0x64626720,
    TRACEFS_MAGIC = 0x74726163,
};

void usp_close_at(const int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    errno = cause;
}

bool usp_read_fully(int fd, uint64_t offset, size_t size, void *out)
{
    for (size_t done = 0; done < size;) {
        errno = ENODATA;
        ssize_t count = pread(fd, (uint8_t *)out + done, size - done, (off_t)(offset + done));
        if (count <= 0 && errno != EINTR)
            return usp_note_errno();
        done += (size_t)USP_MAX(count, 0);
    }
    return true;
}

/* Passes on whether an allocation succeeded, and sets errno if not. */
static bool has_memory(bool succeeded)
{
    if (!succeeded)
        errno = ENOMEM;
    return succeeded;
}

/* Passes on whether a call succeeded, and notes if it failed for lack of memory. */
static bool noted(bool succeeded)
{
    return succeeded || usp_note_errno();
}

/* A path being followed by hand. Folders are held, so that moving one cannot lead ".." astray. */
struct descent {
    int *held;   /* stb_ds array: the root, and each part of `done` */
    char *done;  /* stb_ds array, not terminated */
    char *ahead; /* from malloc */
    size_t next; /* in `ahead` */
    unsigned link_count;
};

static void ascend(struct descent *descent)
{
    if (arrlenu(descent->held) == 1)
        return;
    close(arrpop(descent->held));
    while (arrpop(descent->done) != '/') {
    }
}

static bool follow_link(struct descent *descent, const char *target)
{
    errno = ELOOP;
    if (++descent->link_count > MOST_LINKS)
        return false;
    while (*target == '/' && arrlenu(descent->held) > 1)
        ascend(descent);
    char *ahead = usp_try_format("%s/%s", target, descent->ahead + descent->next);
    if (!has_memory(ahead))
        return false;
    free(descent->ahead);
    descent->ahead = ahead;
    descent->next = 0;
    return true;
}

static bool descend(struct descent *descent, const char *name)
{
    if (!strcmp(name, ".."))
        ascend(descent);
    if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
        return true;
    int part = openat(arrlast(descent->held), name, HOLD | O_NOFOLLOW);
    if (part < 0)
        return false;
    char target[PATH_MAX] = "";
    if (readlinkat(part, "", target, sizeof target - 1) > 0) {
        close(part);
        return follow_link(descent, target);
    }
    char *added = USP_TRY_EXTEND(descent->done, 1 + strlen(name));
    if (!added || !USP_TRY_PUT(descent->held, part)) {
        close(part);
        return has_memory(false);
    }
    *added = '/';
    memcpy(added + 1, name, strlen(name)); /* NOLINT(bugprone-not-null-terminated-result) */
    return true;
}

/* What RESOLVE_IN_ROOT does. Also gives the path without its links, if `resolved` is not NULL. */
static int hold_by_descent(const char *root, const char *path, char **resolved)
{
    struct descent descent = {.ahead = usp_try_strdup(path)};
    bool is_found = descent.ahead && USP_TRY_PUT(descent.held, open(root, HOLD | O_DIRECTORY));
    is_found = has_memory(is_found) && descent.held && descent.held[0] >= 0;
    while (is_found && descent.ahead[descent.next]) {
        const char *rest = descent.ahead + descent.next;
        size_t length = strcspn(rest, "/");
        USP_AUTO_FREE char *name = usp_try_format("%.*s", (int)length, rest);
        descent.next += length + (rest[length] == '/');
        is_found = has_memory(name) && descend(&descent, name);
    }
    int handle = is_found ? arrpop(descent.held) : -1;
    int length = (int)arrlen(descent.done);
    if (is_found && resolved)
        *resolved = length ? usp_try_format("%.*s", length, descent.done) : usp_try_strdup("/");
    USP_EACH (folder, descent.held)
        usp_close_at(folder);
    arrfree(descent.held);
    arrfree(descent.done);
    free(descent.ahead);
    return handle;
}

static int hold(const char *root, const char *path)
{
    if (!root || !*root)
        return open(path, HOLD);
    USP_AUTO_CLOSE int folder = open(root, HOLD | O_DIRECTORY);
    if (folder < 0)
        return -1;
    struct open_request how = {.flags = HOLD, .resolve = IN_ROOT | NO_MAGIC_LINKS};
    int handle = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
    /* openat2 came in Linux 5.6, sandboxes refuse it, and a rename meanwhile makes it give up. */
    bool is_declined =
        handle < 0 && (errno == ENOSYS || errno == EPERM || errno == EACCES || errno == EAGAIN);
    return is_declined ? hold_by_descent(root, path, NULL) : handle;
}

bool usp_stat_in(const char *root, const char *path, struct stat *status)
{
    USP_AUTO_CLOSE int handle = hold(root, path);
    return noted(handle >= 0 && fstat(handle, status) == 0);
}

char *usp_resolve_in(const char *root, const char *path)
{
    char *resolved = NULL;
    if (root && *root)
        usp_close_at(&(int){hold_by_descent(root, path, &resolved)});
    else
        resolved = realpath(path, NULL);
    noted(resolved);
    return resolved;
}

/* Files such as /proc/kmsg and a PCI card's memory in /sys are devices in all but their mode. */
static bool is_kernel_interface(int handle)
{
    struct statfs system;
    return fstatfs(handle, &system) == 0 &&
           (system.f_type == PROC_MAGIC || system.f_type == SYSFS_MAGIC ||
            system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC);
}

/* Without /proc only the name leads to the file, which must then prove to be the same. */
static int open_by_name(const char *root, const char *path, const struct stat *held)
{
    USP_AUTO_FREE char *resolved = usp_resolve_in(root, path);
    USP_AUTO_FREE char *name = resolved ? usp_path_under(root, resolved) : NULL;
    int fd = name ? open(name, READ | O_NOFOLLOW) : -1;
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && usp_is_same_file(&status, held)))
        return fd;
    close(fd);
    errno = ESTALE;
    return -1;
}

static int open_held(int handle, const char *root, const char *path, const char **refusal)
{
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode) || is_kernel_interface(handle)) {
        *refusal = S_ISDIR(status.st_mode) ? "is a directory" : "not a regular file";
        return -1;
    }
    USP_AUTO_FREE char *link = usp_path_of_descriptor(handle);
    int fd = has_memory(link) ? open(link, READ) : -1;
    return fd < 0 && errno == ENOENT ? open_by_name(root, path, &status) : fd;
}

_Thread_local unsigned usp_descriptor_shortages __attribute__((tls_model("initial-exec")));

int usp_open_regular(const char *root, const char *path, struct usp_error *error)
{
    USP_AUTO_CLOSE int handle = hold(root, path);
    const char *refusal = NULL;
    int fd = open_held(handle, root, path, &refusal);
    if (!refusal)
        noted(fd >= 0);
    usp_descriptor_shortages += fd < 0 && !refusal && (errno == EMFILE || errno == ENFILE);
    if (fd < 0 && error) {
        const char *cause = refusal ?: strerror(errno);
        USP_AUTO_FREE char *name = usp_path_under(root, path);
        usp_fail(error, "%s: %s", name ?: path, cause);
    }
    return fd;
}

char *usp_path_under(const char *folder, const char *path)
{
    if (!folder || !*folder)
        return usp_try_strdup(path);
    bool has_slash = *path == '/' || folder[strlen(folder) - 1] == '/';
    return usp_try_format("%s%s%s", folder, has_slash ? "" : "/", path);
}

/* /proc/self has no descriptors once the first thread has ended. */
char *usp_path_of_descriptor(int fd)
{
    return usp_try_format("/proc/thread-self/fd/%d", fd);
}
