/*
 * An event that a task inherits starts a whole period anew, so a task that lives for less is never
 * sampled. While many tasks end, the period is therefore shortened to 1 ms, and only as many of
 * those samples are kept as the frequency asks for.
 */
#pragma once

#include "os/perf_record.h"

/* Zeroed, it keeps every sample. */
struct usp_perf_refinement {
    uint64_t period_ns; /* that was asked for; 0 if it is short enough as it is */
    int *fds;           /* stb_ds array of the events that were opened, and not inherited */
    struct {
        uint64_t key; /* the id of such an event */
        bool value;
    } * opened;
    bool is_fine;
    uint64_t changed_at_ns;
    uint64_t credit_ns; /* of short periods, towards the next sample that is kept */

    uint64_t window_start_ns;
    uint64_t exit_count;   /* in the window */
    uint64_t sample_count; /* the same */
};

/* Whether an event at this frequency is worth refining. It must then sample PERF_SAMPLE_STREAM_ID.
 */
bool usp_perf_may_refine(uint64_t frequency);

void usp_perf_refinement_deinit(struct usp_perf_refinement *refinement);
void usp_perf_refinement_add(struct usp_perf_refinement *refinement, int fd);
/* Takes in each record, in time order. Returns false for a sample that is to be dropped. */
bool usp_perf_refinement_follow(struct usp_perf_refinement *refinement, struct usp_bytes record,
                                uint64_t time_ns);
