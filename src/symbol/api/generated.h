/* A process's generated code, as its jitdump file or its perf map lists it. */
#pragma once

#include "symbol/api/mappings.h"

/* A zeroed one has read nothing. It keeps no descriptor between calls. */
struct usp_generated_names {
    struct usp_perf_map *map;
    struct usp_jitdump *dump; /* or NULL */
    uint64_t dump_inode;
    int32_t heir; /* the process's own pid, if the dump is that of an ancestor; else 0 */
};

/* Reads what has been written since the last call. After a failure it has read nothing. */
void usp_generated_names_update(struct usp_generated_names *generated,
                                const struct usp_names_mappings *mappings);
void usp_generated_names_deinit(struct usp_generated_names *generated);

/* Its function is NULL if neither lists the address. */
struct usp_symbol usp_generated_names_find(const struct usp_generated_names *generated,
                                           uint64_t address);
