/*
 * Samples short-lived tasks fairly at a low frequency. An inherited event starts a whole new
 * period, so a task that lives for less than a period is never sampled. While many tasks are
 * ending, the period is therefore shortened to 1 ms, and samples are dropped to match the frequency
 * asked for.
 */
#pragma once

#include "os/perf_record.h"

/* A zeroed refinement keeps every sample. */
struct usp_perf_refinement {
    uint64_t period_ns; /* the period asked for; 0 if it is already short enough */
    int *fds;           /* stb_ds array of the events that were opened directly, not inherited */
    struct {
        uint64_t key; /* the id of such an event */
        bool value;
    } * opened;
    bool is_fine;
    uint64_t changed_at_ns;
    uint64_t credit_ns; /* the sum of short periods, towards the next sample that is kept */

    uint64_t window_start_ns;
    uint64_t exit_count;   /* in the window */
    uint64_t sample_count; /* kept in the window */
};

/* Whether an event at this frequency is worth refining. If so, it needs PERF_SAMPLE_STREAM_ID. */
bool usp_perf_may_refine(uint64_t frequency);

void usp_perf_refinement_deinit(struct usp_perf_refinement *refinement);
void usp_perf_refinement_add(struct usp_perf_refinement *refinement, int fd);
/* Call this for each record, in time order. Returns false for a sample that is to be dropped. */
bool usp_perf_refinement_follow(struct usp_perf_refinement *refinement, struct usp_bytes record,
                                uint64_t time_ns);
