/* What a tracker does besides, while its tasks run: it opens their files in time, and asks /proc.
 */
#pragma once

#include "input/perf_data/decoder.h"

/* Adds an executable mapping, and opens its file before that can go. */
void usp_perf_live_map(struct usp_perf_tracker *tracker, struct usp_process *process,
                       const struct usp_perf_mapping *mapping);
void usp_perf_live_fork(struct usp_perf_tracker *tracker, struct usp_task_id parent,
                        struct usp_task_id child, uint64_t time_ns);

/* Replaces the process's mappings with those in /proc, if it shows any. Sets errno on failure. */
bool usp_perf_live_read_mappings(struct usp_perf_tracker *tracker, struct usp_task_id task);
/* Looks up what no record has told of a task, as of one that was in its cgroup from the start. */
void usp_perf_live_meet(struct usp_perf_tracker *tracker, struct usp_task_id task);
/* Some news was lost. */
void usp_perf_live_doubt_all(struct usp_perf_tracker *tracker);
