/*
 * Turns the running totals in samples (PERF_SAMPLE_READ) into the increase since the last sample.
 */
#pragma once

#include "os/perf_record.h"

struct usp_perf_event_by_id {
    uint64_t key;
    struct usp_perf_event *value;
};

/* It starts zeroed, and then knows no counter. */
struct usp_perf_counters {
    struct usp_perf_event_by_id **events; /* points to the owner's stb_ds map, which may grow */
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
 * Processes the sample's reading number `index`. Returns its event, and sets `growth` to the
 * increase since the last reading. Returns NULL if the event is unknown or has not increased.
 */
const struct usp_perf_event *usp_perf_counters_advance(struct usp_perf_counters *counters,
                                                       const struct perf_event_attr *attr,
                                                       const struct usp_perf_sample *sample,
                                                       size_t index, uint64_t *growth);
