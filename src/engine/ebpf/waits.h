/* Tracks the threads that are off CPU. A wait becomes a sample once its length is known. */
#pragma once

#include "os/cgroups.h"
#include "os/perf_record.h"
#include "process/tasks.h"

/* To initialise it, set `tasks` and `cgroups`, and zero the rest. */
struct usp_waits {
    struct usp_tasks *tasks;
    struct usp_cgroup_paths *cgroups;
    struct {
        int32_t key;
        struct usp_wait *value;
    } * threads;
    size_t next_to_slice;
    uint64_t lost_at_ns; /* when context switch records were last lost */
    uint64_t lost_count; /* of the waits whose end was not seen */
};

void usp_waits_deinit(struct usp_waits *waits);

/*
 * Saves the stack and labels with which the thread began to wait. The sample's values are not used.
 * `sleep_count` is how often the thread has slept, this time included.
 */
void usp_waits_begin(struct usp_waits *waits, struct usp_thread *thread,
                     const struct usp_sample_event *sample, uint64_t sleep_count);
/* Handles a context switch record, or a record of the loss of some. */
void usp_waits_follow(struct usp_waits *waits, const struct usp_perf_event *event,
                      struct usp_bytes record);
/* Emits a sample for the time so far of each long wait. If there are very many, they take turns. */
void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns);
/* Emits a sample for every wait that is still open, and forgets them all. */
void usp_waits_finish(struct usp_waits *waits, uint64_t time_ns);
