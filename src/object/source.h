/*
 * A way to go on reading one version of a file, which never raises SIGBUS and never gives the bytes
 * of another version. The file may be renamed or deleted meanwhile. Threads may share one.
 */
#pragma once

#include "base/common.h"

#include <stdatomic.h>
#include <sys/stat.h>

struct usp_source {
    struct stat status; /* when it was opened */
    uint32_t checksum;  /* of its two ends, where its headers are */
    char *root;
    char *path;
    int fd;              /* or -1, if none could be spared */
    void *pin;           /* then a mapping, which keeps the file. Only the kernel reads it. */
    atomic_bool is_lost; /* the file has changed, so all reads fail */
};

/* For the file that is open as `fd`, which stays the caller's. Sets errno if it fails. */
bool usp_source_init(struct usp_source *source, const char *root, const char *path, int fd);
void usp_source_deinit(struct usp_source *source);

/* Notes a failure as base/failure.h says. */
bool usp_source_read(struct usp_source *source, uint64_t offset, size_t size, void *out);
