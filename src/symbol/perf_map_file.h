/* Finds and safely opens a process's perf map, which lies where anyone may write. */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

struct usp_perf_map_process {
    const char *root; /* "" or a sysroot, under which `pid` says nothing of this machine */
    int32_t pid;
    /* What /proc said when it was last seen running. */
    bool running;
    int32_t own_pid; /* in its own namespace; 0 if it was never seen */
    uid_t owner;
};

struct usp_perf_map_file {
    int fd;
    char *path; /* from malloc */
    struct stat status;
};

/* Brings up to date what is known of the process. */
void usp_perf_map_process_look(struct usp_perf_map_process *process);

/* Why a file that anyone may have put there is not to be read, or NULL. */
const char *usp_perf_map_refusal(const struct usp_perf_map_process *process,
                                 const struct stat *status);

/* If it fails, `error` says why a map was refused, and is left alone if there is none. */
bool usp_perf_map_file_open(const struct usp_perf_map_process *process,
                            struct usp_perf_map_file *file, struct usp_error *error);
