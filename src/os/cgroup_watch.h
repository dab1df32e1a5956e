/* Notices when a cgroup is removed or recreated, as happens when systemd restarts a service. */
#pragma once

#include "base/common.h"

struct usp_cgroup_watch {
    const char *folder; /* NULL if nothing is watched */
    uint64_t id;        /* of the cgroup that had this path at the last refresh; 0 if none had */
    unsigned creation_count; /* how often the cgroup has been created since init */
    int fd;               /* inotify; readable when a folder above the cgroup has changed; or -1 */
    int watch_descriptor; /* inotify's watch on the innermost of those folders */
};

void usp_cgroup_watch_init(struct usp_cgroup_watch *watch, const char *folder);
void usp_cgroup_watch_deinit(struct usp_cgroup_watch *watch);

/* Reads the pending inotify events, and returns true if there were any. */
bool usp_cgroup_watch_drain(const struct usp_cgroup_watch *watch);
/* Looks up the path again, and returns true if `id` has changed. */
bool usp_cgroup_watch_refresh(struct usp_cgroup_watch *watch);
