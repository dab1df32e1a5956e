#include "os/cgroups.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/prefix.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    FILEID_KERNFS = 0xfe, /* Linux's exportfs.h: the handle is the 64-bit id */
    MOST_KNOWN = 4096,
};

static char *unified_root(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return NULL;
    char *root = NULL;
    for (struct mntent *mount; !root && (mount = getmntent(mounts));)
        if (!strcmp(mount->mnt_type, "cgroup2"))
            root = usp_strdup(mount->mnt_dir);
    endmntent(mounts);
    return root;
}

static bool is_cgroup(const char *path)
{
    USP_AUTO_FREE char *folder = usp_format("%s/.", path);
    struct statfs system;
    return statfs(folder, &system) == 0 &&
           (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
}

char *usp_cgroup_folder(const char *name, struct usp_error *error)
{
    if (*name && is_cgroup(name))
        return usp_strdup(name);
    name += usp_prefix_length(name, "0::"); /* the prefix of the line in /proc/PID/cgroup */
    USP_AUTO_FREE char *root = unified_root();
    char *folder = root && *name ? usp_format("%s/%s", root, name + (*name == '/')) : NULL;
    if (folder && is_cgroup(folder))
        return folder;
    free(folder);
    if (root)
        usp_fail(error,
                 "'%s' is no cgroup: give a folder in %s, or a path as /proc/PID/cgroup shows it",
                 name, root);
    else
        usp_fail(error, "'%s' is no cgroup, and cgroup v2 is not mounted", name);
    return NULL;
}

/* Appends the numbers in each file of that name. A cgroup that goes meanwhile is no failure. */
static bool read_lists(const char *folder, const char *name, int32_t **ids)
{
    bool is_whole = true;
    FTS *tree = usp_allocated(fts_open((char *[]){(char *)folder, NULL},
                                       FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL));
    for (FTSENT *entry; (entry = fts_read(tree));) {
        is_whole &= !entry->fts_errno || entry->fts_errno == ENOENT;
        if (strcmp(entry->fts_name, name) != 0)
            continue;
        FILE *list = fopen(entry->fts_path, "re");
        for (int32_t id; list && fscanf(list, "%" SCNd32, &id) == 1;)
            arrput(*ids, id);
        is_whole &= (list && !ferror(list)) || errno == ENOENT || errno == ENODEV;
        if (list)
            fclose(list);
    }
    fts_close(tree);
    return is_whole;
}

int32_t *usp_cgroup_processes(const char *folder)
{
    int32_t *pids = NULL;
    read_lists(folder, "cgroup.procs", &pids);
    return pids;
}

bool usp_cgroup_threads(const char *folder, int32_t **tids)
{
    return read_lists(folder, "cgroup.threads", tids);
}

void usp_cgroup_paths_init(struct usp_cgroup_paths *paths)
{
    *paths = (struct usp_cgroup_paths){.root = unified_root()};
    paths->root_fd = paths->root ? open(paths->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static void forget(struct usp_cgroup_paths *paths)
{
    for (size_t i = 0; i < hmlenu(paths->known); i++)
        free(paths->known[i].value);
    hmfree(paths->known);
}

void usp_cgroup_paths_deinit(struct usp_cgroup_paths *paths)
{
    forget(paths);
    free(paths->root);
    if (paths->root_fd >= 0)
        close(paths->root_fd);
}

static char *look_up(const struct usp_cgroup_paths *paths, uint64_t id)
{
    USP_AUTO_FREE struct file_handle *handle = usp_zalloc(1, sizeof *handle + sizeof id);
    handle->handle_bytes = sizeof id;
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &id, sizeof id);
    USP_AUTO_CLOSE int fd = open_by_handle_at(paths->root_fd, handle, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    USP_AUTO_FREE char *link = usp_path_of_descriptor(fd);
    USP_AUTO_FREE char *folder = realpath(link, NULL);
    size_t length = strlen(paths->root);
    if (!folder || strncmp(folder, paths->root, length) != 0)
        return NULL;
    return usp_strdup(folder[length] ? folder + length : "/");
}

const char *usp_cgroup_path(struct usp_cgroup_paths *paths, uint64_t id)
{
    ptrdiff_t index = hmgeti(paths->known, id);
    if (index >= 0)
        return paths->known[index].value;
    if (hmlenu(paths->known) == MOST_KNOWN)
        forget(paths);
    char *path = id && paths->root_fd >= 0 ? look_up(paths, id) : NULL;
    hmput(paths->known, id, path);
    return path;
}
