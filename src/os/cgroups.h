/* Control groups: their folders, their processes, and the paths that go with their ids. */
#pragma once

#include "base/error.h"

/* `name` is a folder, or a path as /proc/PID/cgroup shows it. From malloc, or NULL. */
char *usp_cgroup_folder(const char *name, struct usp_error *error);
/* The processes in that folder and below it, as an stb_ds array. */
int32_t *usp_cgroup_processes(const char *folder);

struct usp_cgroup_paths {
    char *root;  /* where cgroup v2 is mounted, or NULL */
    int root_fd; /* or -1 */
    struct {
        uint64_t key;
        char *value;
    } * known;
};

void usp_cgroup_paths_init(struct usp_cgroup_paths *paths);
void usp_cgroup_paths_deinit(struct usp_cgroup_paths *paths);
/* NULL if the group had gone when it was first asked for. The result holds until the next call. */
const char *usp_cgroup_path(struct usp_cgroup_paths *paths, uint64_t id);
