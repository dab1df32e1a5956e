/* The threads that are off their CPUs. A wait becomes a sample once its length is known. */
#pragma once

#include "source/cgroups.h"
#include "source/engine.h"
#include "source/perf_tracker.h"

/* Zeroed but for the first two, a set is ready. */
struct usp_waits {
    struct usp_perf_tracker *tracker;
    struct usp_cgroup_paths *cgroups;
    struct {
        int32_t key;
        struct usp_wait *value;
    } * threads;
    uint64_t lost_count;
};

/* Forgets every wait. The set can still be used. */
void usp_waits_deinit(struct usp_waits *waits);

/* Keeps a copy of what the thread was doing as it began to wait, at the observation's time. */
void usp_waits_begin(struct usp_waits *waits, const struct usp_observation *observation);
/* Adds those that began before the recording did, and so were never seen to. */
void usp_waits_find_begun(struct usp_waits *waits, const struct usp_engine_options *options);
/* Takes in a record of a switch between tasks, or of the loss of some. */
void usp_waits_follow(struct usp_waits *waits, const struct usp_perf_event *event,
                      struct usp_bytes record);
/* Makes a sample of each wait so far, and lets it go on. */
void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns);
