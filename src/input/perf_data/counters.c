#include "input/perf_data/counters.h"

#include "base/alloc.h"

void usp_perf_counters_deinit(struct usp_perf_counters *counters)
{
    hmfree(counters->totals);
}

const struct usp_perf_event *usp_perf_counters_advance(struct usp_perf_counters *counters,
                                                       const struct perf_event_attr *attr,
                                                       const struct usp_perf_sample *sample,
                                                       size_t index, uint64_t *growth)
{
    struct usp_perf_reading reading = usp_perf_sample_reading(attr, sample, index);
    const struct usp_perf_event *event =
        counters->events ? hmget(*counters->events, reading.id) : NULL;
    if (!event)
        return NULL;
    /* Threads that inherit a counter share its id, but each reads its own total. */
    struct usp_perf_counter_key key = {reading.id, attr->inherit ? sample->tid : 0};
    uint64_t last = hmget(counters->totals, key);
    hmput(counters->totals, key, reading.total);
    /* A total falls when a new thread reuses the id of an old thread. */
    *growth = reading.total >= last ? reading.total - last : reading.total;
    return *growth ? event : NULL;
}
