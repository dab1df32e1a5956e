/* The threads that are off their CPUs. A wait becomes a sample once its length is known. */
#pragma once

#include "os/cgroups.h"
#include "os/perf_record.h"
#include "process/tasks.h"

/* Zeroed but for the first two, a set is ready. */
struct usp_waits {
    struct usp_tasks *tasks;
    struct usp_cgroup_paths *cgroups;
    struct {
        int32_t key;
        struct usp_wait *value;
    } * threads;
    size_t next_to_slice;
    uint64_t lost_at_ns; /* when records of switches were last lost */
    uint64_t lost_count; /* of the waits whose end was not seen */
};

void usp_waits_deinit(struct usp_waits *waits);

/*
 * Keeps what the thread was doing as it began to wait. The sample's values are not used.
 * `sleep_count` is how often the thread has slept, this time included.
 */
void usp_waits_begin(struct usp_waits *waits, struct usp_thread *thread,
                     const struct usp_sample_event *sample, uint64_t sleep_count);
/* Takes in a record of a switch between tasks, or of the loss of some. */
void usp_waits_follow(struct usp_waits *waits, const struct usp_perf_event *event,
                      struct usp_bytes record);
/* Makes a sample of each long wait so far, or of a share of them if they are very many. */
void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns);
/* The same for all. */
void usp_waits_finish(struct usp_waits *waits, uint64_t time_ns);
