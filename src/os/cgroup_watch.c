#include "os/cgroup_watch.h"

#include "base/alloc.h"
#include "base/file.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

void usp_cgroup_watch_init(struct usp_cgroup_watch *watch, const char *folder)
{
    *watch = (struct usp_cgroup_watch){
        .folder = folder, .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), .watch_descriptor = -1};
    usp_cgroup_watch_refresh(watch);
    watch->creation_count = 0;
}

void usp_cgroup_watch_deinit(struct usp_cgroup_watch *watch)
{
    if (watch->folder)
        usp_close_at(&watch->fd);
}

bool usp_cgroup_watch_drain(const struct usp_cgroup_watch *watch)
{
    char events[4096];
    return watch->folder && read(watch->fd, events, sizeof events) > 0;
}

/* Watches the nearest folder that exists, since the cgroup's parents may have been removed too. */
static void watch_nearest_parent(struct usp_cgroup_watch *watch)
{
    USP_AUTO_FREE char *copy = usp_strdup(watch->folder);
    char *path = copy;
    int watch_descriptor;
    do {
        path = dirname(path);
        watch_descriptor =
            inotify_add_watch(watch->fd, path, IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF);
    } while (watch_descriptor < 0 && errno == ENOENT && strlen(path) > 1);
    if (watch->watch_descriptor >= 0 && watch->watch_descriptor != watch_descriptor)
        inotify_rm_watch(watch->fd, watch->watch_descriptor);
    watch->watch_descriptor = watch_descriptor;
}

bool usp_cgroup_watch_refresh(struct usp_cgroup_watch *watch)
{
    watch_nearest_parent(watch);
    struct stat status;
    uint64_t old_id = watch->id;
    watch->id = stat(watch->folder, &status) == 0 ? status.st_ino : 0;
    watch->creation_count += watch->id && watch->id != old_id;
    return watch->id != old_id;
}
