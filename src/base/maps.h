/* Reads a running process's mappings from /proc. Any of its threads may end between two calls. */
#pragma once

#include "base/common.h"

enum {
    /* A living thread may end while it is being asked. */
    USP_MOST_THREADS_TRIED = 8,
};

struct usp_maps_line {
    struct usp_range addresses;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    const char *path; /* "//anon" if it has none */
    bool readable;
    bool executable;
};

/* Whether it is one of the names that Linux and perf give to memory with no file behind it. */
bool usp_path_is_anonymous(const char *path);

typedef void usp_maps_visitor(void *context, const struct usp_maps_line *line);

/*
 * Visits the mappings that are executable or of a file, in order. If thread `*tid` has ended, it
 * starts again with one that lives, and sets `*tid`. On failure, returns false and sets errno.
 */
bool usp_maps_read(int32_t pid, int32_t *tid, usp_maps_visitor *visit, void *context);
/* The same, with anonymous data too. */
bool usp_maps_read_all(int32_t pid, int32_t *tid, usp_maps_visitor *visit, void *context);

/*
 * Returns an id under which /proc shows the process's memory and files. That is its own, unless its
 * main thread has ended and another lives.
 */
int32_t usp_proc_living_thread(int32_t pid);

enum {
    USP_PROC_PATH_SIZE = 64
};

/* The link in map_files for exactly that range. */
void usp_maps_link(int32_t tid, struct usp_range addresses, char path[USP_PROC_PATH_SIZE]);
