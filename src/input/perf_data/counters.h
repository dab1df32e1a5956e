/* Turns the running totals that samples read from counters into what each has added. */
#pragma once

#include "os/perf_record.h"

struct usp_perf_event_by_id {
    uint64_t key;
    struct usp_perf_event *value;
};

/* Zeroed, it knows no counter. */
struct usp_perf_counters {
    struct usp_perf_event_by_id **events; /* its owner's stb_ds map, which may still grow */
    struct {
        struct usp_perf_counter_key {
            uint64_t id;
            int64_t tid;
        } key;
        uint64_t value;
    } * totals;
};

void usp_perf_counters_deinit(struct usp_perf_counters *counters);

/*
 * Takes in the sample's reading number `index`. Returns its event, and how much that has counted
 * since the last reading; or NULL if the event is unknown, or has counted nothing.
 */
const struct usp_perf_event *usp_perf_counters_advance(struct usp_perf_counters *counters,
                                                       const struct perf_event_attr *attr,
                                                       const struct usp_perf_sample *sample,
                                                       size_t index, uint64_t *growth);
