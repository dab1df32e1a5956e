#include "symbol/jitdump_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/maps.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_DESCRIPTORS = 4096 /* docs/limits.md states it */
};

struct search {
    const struct usp_perf_map_process *process;
    const struct usp_jitdump_mapping *mapping;
    struct usp_error *error;
    int32_t tid; /* one that lives, if the process runs */
};

static int refuse(const struct search *search, const char *cause)
{
    usp_fail(search->error, "%s is ignored: %s", search->mapping->path, cause);
    return -1;
}

static int open_checked(const struct search *search, const char *root, const char *path,
                        uint64_t inode)
{
    struct usp_error cause;
    struct stat status;
    int fd = usp_open_regular(root, path, &cause);
    if (fd < 0)
        return refuse(search, cause.message);
    const char *refusal = fstat(fd, &status) != 0 || (inode && status.st_ino != inode)
                              ? "another file has taken its place"
                              : usp_perf_map_refusal(search->process, &status);
    if (refusal)
        close(fd);
    return refusal ? refuse(search, refusal) : fd;
}

/* Linux reports a mapped file by its true path, so a link there has been put in its place. */
static int open_under(const struct search *search, const char *root)
{
    const char *path = search->mapping->path;
    const char *name = strrchr(path, '/');
    USP_AUTO_FREE char *given = usp_try_format("%.*s/", (int)(name - path), path);
    USP_AUTO_FREE char *folder = given ? usp_resolve_in(root, given) : NULL;
    USP_AUTO_FREE char *whole = folder ? usp_try_format("%s%s%s", root, folder, name) : NULL;
    struct stat status;
    if (whole && lstat(whole, &status) == 0 && !S_ISREG(status.st_mode))
        return refuse(search, usp_perf_map_refusal(search->process, &status));
    return open_checked(search, root, path, search->mapping->inode);
}

/* A writer keeps its file open, which reaches it once it is deleted, and needs no privilege. */
static int open_by_descriptor(const struct search *search)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", search->tid);
    DIR *folder = search->mapping->inode ? opendir(path) : NULL;
    int fd = -1;
    const struct dirent *entry;
    for (unsigned i = 0; folder && fd < 0 && i < MOST_DESCRIPTORS && (entry = readdir(folder));
         i++) {
        char target[PATH_MAX] = "";
        struct stat status;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            !strstr(target, "/jit-") || fstatat(dirfd(folder), entry->d_name, &status, 0) != 0 ||
            status.st_ino != search->mapping->inode)
            continue;
        snprintf(path, sizeof path, "/proc/%d/fd/%.16s", search->tid, entry->d_name);
        fd = open_checked(search, NULL, path, search->mapping->inode);
    }
    if (folder)
        closedir(folder);
    return fd;
}

int usp_jitdump_file_open(const struct usp_perf_map_process *process,
                          const struct usp_jitdump_mapping *mapping, struct usp_error *error)
{
    struct search search = {process, mapping, error, 0};
    if (!process->running)
        return open_under(&search, process->root);
    char path[USP_PROC_PATH_SIZE];
    search.tid = usp_proc_living_thread(process->pid);
    usp_maps_link(search.tid, mapping->addresses, path);
    int fd = mapping->inode ? open_checked(&search, NULL, path, mapping->inode) : -1;
    if (fd < 0)
        fd = open_by_descriptor(&search);
    snprintf(path, sizeof path, "/proc/%d/root", search.tid);
    if (fd < 0)
        fd = open_under(&search, path);
    /* It may have ended just now. */
    return fd < 0 && mapping->inode ? open_under(&search, "") : fd;
}
