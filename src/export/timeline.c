#include "export/timeline.h"

enum {
    MOST_SLOTS = 2500 /* a slot is then about a pixel of a screen, or less */
};

/* Returns the first of 1, 2, 5, 10, 20... that gives fewer than MOST_SLOTS slots. */
static uint64_t choose_slot_ns(uint64_t span_ns)
{
    static const uint64_t multiples[] = {1, 2, 5};
    for (uint64_t power = 1;; power *= 10)
        for (size_t i = 0; i < USP_COUNT(multiples); i++)
            if (span_ns / (multiples[i] * power) < MOST_SLOTS)
                return multiples[i] * power;
}

static bool lists_all_samples(const struct usp_profile *profile)
{
    uint64_t count = 0;
    USP_EACH (trace, profile->traces)
        count += trace->count;
    return count == arrlenu(profile->samples);
}

static bool periods_vary(const struct usp_profile *profile)
{
    USP_EACH (sample, profile->samples) {
        const struct usp_trace *trace = &profile->traces[sample->trace];
        if (USP_MAX(sample->value, 1) * trace->count != trace->weight)
            return true;
    }
    return false;
}

/* A sample with no time goes into the first slot. */
static size_t slot_of(const struct usp_timeline *timeline, uint64_t time_ns)
{
    uint64_t slot = (time_ns - USP_MIN(time_ns, timeline->start_ns)) / timeline->slot_ns;
    return USP_MIN(slot, timeline->slot_count - 1);
}

static uint64_t tick_of(const struct usp_timeline *timeline, uint64_t time_ns)
{
    uint64_t rest_ns = (time_ns - USP_MIN(time_ns, timeline->start_ns)) % timeline->slot_ns;
    /* A slot has at most 10^16 ns, so the product fits. */
    return slot_of(timeline, time_ns) * USP_TICKS_PER_SLOT +
           rest_ns * USP_TICKS_PER_SLOT / timeline->slot_ns;
}

struct usp_range usp_timeline_ticks(const struct usp_timeline *timeline,
                                    const struct usp_sample *sample)
{
    uint64_t end = tick_of(timeline, sample->time_ns);
    return (struct usp_range){USP_MIN(tick_of(timeline, usp_sample_start_ns(sample)), end), end};
}

/* A counting sort, in which each slot's cursor moves from its start to its end. */
static void sort_into_slots(struct usp_timeline *timeline, const struct usp_profile *profile)
{
    size_t *cursors = timeline->ends;
    USP_EACH (sample, profile->samples)
        cursors[slot_of(timeline, sample->time_ns)]++;
    for (size_t slot = 0, start = 0; slot < timeline->slot_count; slot++) {
        size_t count = cursors[slot];
        cursors[slot] = start;
        start += count;
    }
    USP_EACH (sample, profile->samples) {
        size_t place = cursors[slot_of(timeline, sample->time_ns)]++;
        timeline->samples[place] = *sample;
        timeline->samples[place].value = USP_MAX(sample->value, 1);
        timeline->has_spans |= sample->duration_ns > 0;
    }
}

bool usp_timeline_init(struct usp_timeline *timeline, const struct usp_profile *profile)
{
    struct usp_range times = profile->times;
    if (times.end - times.start < 2 || !profile->samples || !lists_all_samples(profile))
        return false;
    uint64_t span_ns = times.end - 1 - times.start;
    *timeline = (struct usp_timeline){.start_ns = times.start,
                                      .slot_ns = choose_slot_ns(span_ns),
                                      .sample_count = arrlenu(profile->samples),
                                      .periods_vary = periods_vary(profile)};
    timeline->slot_count = span_ns / timeline->slot_ns + 1;
    timeline->ends = usp_zalloc(timeline->slot_count, sizeof *timeline->ends);
    timeline->samples = usp_zalloc(timeline->sample_count, sizeof *timeline->samples);
    sort_into_slots(timeline, profile);
    return true;
}

void usp_timeline_deinit(struct usp_timeline *timeline)
{
    free(timeline->ends);
    free(timeline->samples);
}
