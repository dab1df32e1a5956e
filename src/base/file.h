/*
 * Opening files whose paths a target controls. A `root` is the folder that stands for "/" in such a
 * path, and in every link on its way, so nothing leads out of it. NULL or "" is this process's own.
 * In a library, each call may also fail for lack of memory: see base/failure.h.
 */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

struct usp_rooted_path {
    const char *root;
    const char *path; /* or NULL */
};

/* Opens a regular file to read, or returns -1. A FIFO or device is never opened. */
int usp_open_regular(const char *root, const char *path, struct usp_error *error);
/* How often that has failed on this thread for lack of a descriptor, which says nothing of a file.
 */
extern _Thread_local unsigned usp_descriptor_shortages __attribute__((tls_model("initial-exec")));
/* As stat does. */
bool usp_stat_in(const char *root, const char *path, struct stat *status);
/* As realpath does, but the result is a path inside `root`. From malloc, or NULL. */
char *usp_resolve_in(const char *root, const char *path);

/* `path` inside `folder`, or as it stands if that is NULL or empty. From malloc. */
char *usp_path_under(const char *folder, const char *path);
/* A path that leads to the very file that is open as `fd`. From malloc. */
char *usp_path_of_descriptor(int fd);

/* As pread does, but for all the bytes or none. Sets errno if it fails. */
bool usp_read_fully(int fd, uint64_t offset, size_t size, void *out);

static inline bool usp_is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Leaves errno as it is. */
void usp_close_at(const int *fd);
#define USP_AUTO_CLOSE USP_CLEANUP(usp_close_at)
