/* The ways through /proc to the files of a running process, which may see other files than we do.
 */
#pragma once

#include "os/proc.h"

/*
 * Returns the path of the thread's root, or "" if it sees the same files as we do; from malloc.
 * Returns NULL if the thread has gone.
 */
char *usp_proc_foreign_root(int32_t tid);
/*
 * Returns the part of `path` that lies inside such a root. For a process in a chroot, /proc gives
 * paths from our root, and perf events from its own.
 */
const char *usp_proc_path_inside(const char *root, const char *path);
/*
 * Returns the map_files link of some present mapping of the file, from malloc; or NULL. That wants
 * a mapping's exact range, which is often split just after it has been reported.
 */
char *usp_proc_any_mapping_path(int32_t tid, const struct usp_module_identity *file);
