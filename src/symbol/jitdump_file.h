/* Finds and safely opens the jitdump that a process has mapped, by the rules for a perf map. */
#pragma once

#include "symbol/perf_map_file.h"

struct usp_jitdump_mapping {
    const char *path; /* as the process sees it */
    struct usp_range addresses;
    uint64_t inode; /* 0 if it is unknown, or of another machine */
};

/* Returns a descriptor, or -1 with the cause in `error`. */
int usp_jitdump_file_open(const struct usp_perf_map_process *process,
                          const struct usp_jitdump_mapping *mapping, struct usp_error *error);
