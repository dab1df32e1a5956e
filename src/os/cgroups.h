/* Finds a cgroup's folder, lists its processes, and turns cgroup ids into paths. */
#pragma once

#include "base/error.h"

/*
 * `name` is a folder, or a path as /proc/PID/cgroup shows it. Returns the folder, from malloc, or
 * NULL on failure.
 */
char *usp_cgroup_folder(const char *name, struct usp_error *error);
/* Returns the pids in the cgroup and in those below it, as an stb_ds array. */
int32_t *usp_cgroup_processes(const char *folder);
/* Appends their threads, which a threaded cgroup also lists. Returns false if some may be missing.
 */
bool usp_cgroup_threads(const char *folder, int32_t **tids);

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
/*
 * Returns the cgroup's path, which is valid until the next call. Returns NULL if the cgroup had
 * already been removed when its id was first looked up.
 */
const char *usp_cgroup_path(struct usp_cgroup_paths *paths, uint64_t id);
