#include "export/measure.h"

static struct usp_measure measure_of(const struct usp_profile *profile, usp_id event)
{
    static const char *const times[][2] = {{"cpu-clock", "cpu"},
                                           {"task-clock", "cpu"},
                                           {"cpu-time", "cpu"},
                                           {"wall-time", "wall"},
                                           {USP_EVENT_OFF_CPU, "off_cpu"}};
    const char *name = profile->strings[event];
    for (size_t i = 0; i < USP_COUNT(times); i++) {
        size_t length = strlen(times[i][0]);
        if (!strncmp(name, times[i][0], length) && strchr(":/", name[length]))
            return (struct usp_measure){event, times[i][1], "nanoseconds", 0};
    }
    return (struct usp_measure){event, *name ? name : "samples", "count", 0};
}

struct usp_measure *usp_measures_of(const struct usp_profile *profile)
{
    struct {
        usp_id key;
        uint64_t count;
        uint64_t weight;
    } *sums = NULL;
    USP_EACH (trace, profile->traces) {
        if (!trace->count)
            continue;
        __typeof__(*sums) sum = {trace->event, 0, 0};
        if (hmgeti(sums, sum.key) >= 0)
            sum = hmgets(sums, sum.key);
        sum.count += trace->count;
        sum.weight = usp_add_weights(sum.weight, trace->weight);
        hmputs(sums, sum);
    }
    struct usp_measure *measures = NULL;
    for (size_t i = 0; i < hmlenu(sums); i++) {
        struct usp_measure measure = measure_of(profile, sums[i].key);
        /* Where the source gave no periods, the weights are only counts. */
        if (sums[i].weight == sums[i].count && strcmp(measure.unit, "count") != 0)
            measure = (struct usp_measure){measure.event, "samples", "count", 0};
        USP_EACH (other, measures)
            if (!strcmp(other->type, measure.type))
                measure.type = profile->strings[measure.event];
        if (strcmp(profile->strings[measure.event], USP_EVENT_OFF_CPU) != 0)
            measure.period = sums[i].weight / sums[i].count;
        arrput(measures, measure);
    }
    hmfree(sums);
    return measures;
}

struct usp_range usp_profile_dates(const struct usp_profile *profile)
{
    uint64_t start =
        profile->epoch_ns && profile->times.end ? profile->epoch_ns + profile->times.start : 0;
    return (struct usp_range){start, start + (profile->times.end - profile->times.start)};
}
