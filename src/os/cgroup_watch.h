/* Notices that a cgroup has been removed, or made again, as systemd does at a service's restart. */
#pragma once

#include "base/common.h"

struct usp_cgroup_watch {
    const char *folder;    /* NULL if nothing is watched */
    uint64_t id;           /* of the cgroup that had that path at the last look; 0 if none had */
    unsigned return_count; /* how often it has been made again */
    int fd;                /* readable when a folder on the way to it has changed; or -1 */
    int watched;           /* inotify's number for the innermost of those folders */
};

void usp_cgroup_watch_init(struct usp_cgroup_watch *watch, const char *folder);
void usp_cgroup_watch_deinit(struct usp_cgroup_watch *watch);

/* Empties the descriptor, and returns whether it was readable. */
bool usp_cgroup_watch_has_news(const struct usp_cgroup_watch *watch);
/* Looks at the path, and returns whether `id` has changed. */
bool usp_cgroup_watch_look(struct usp_cgroup_watch *watch);
