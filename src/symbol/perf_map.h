/*
 * The names that a JIT compiler gives its code in /tmp/perf-PID.map, by Linux's
 * tools/perf/Documentation/jit-interface.txt: a line is "START SIZE NAME", in hexadecimal.
 */
#pragma once

#include "base/common.h"

/*
 * Reads nothing yet. `root` is "" or a sysroot, and must outlive the map. After a failure
 * (base/failure.h) a map can only be destroyed.
 */
struct usp_perf_map *usp_perf_map_create(const char *root, int32_t pid);
void usp_perf_map_destroy(struct usp_perf_map *map);

/* Reads what has been written since the last call, and returns whether there was any. */
bool usp_perf_map_update(struct usp_perf_map *map);
/* Gives up its descriptor until the next update, which must then find the file again. */
void usp_perf_map_close(struct usp_perf_map *map);
/* Whether its process was running at the last update. */
bool usp_perf_map_may_grow(const struct usp_perf_map *map);
/* What a reader of the names should know, or NULL. This and a name hold until the next update. */
const char *usp_perf_map_problem(const struct usp_perf_map *map);

/* The name in the last line that covers this run-time address, or NULL. */
const char *usp_perf_map_find(const struct usp_perf_map *map, uint64_t address);
