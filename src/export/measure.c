#include "export/measure.h"

struct usp_measure *usp_measures_of(const struct usp_profile *profile)
{
    USP_AUTO_FREE struct {
        uint64_t count;
        uint64_t weight;
    } *sums = usp_zalloc(arrlenu(profile->value_types), sizeof *sums);
    struct usp_measure *measures = NULL;
    USP_EACH (trace, profile->traces) {
        if (!trace->count)
            continue;
        if (!sums[trace->type].count)
            arrput(measures,
                   ((struct usp_measure){trace->type, profile->value_types[trace->type], 0}));
        sums[trace->type].count += trace->count;
        sums[trace->type].weight = usp_add_weights(sums[trace->type].weight, trace->weight);
    }
    USP_EACH (measure, measures) {
        struct usp_value_type *type = &measure->type;
        uint64_t count = sums[measure->id].count;
        uint64_t weight = sums[measure->id].weight;
        /* Where the source gave no values, the weights are only counts. */
        if (weight == count && !usp_value_has_unit(type, USP_UNIT_COUNT)) {
            type->name = "samples";
            type->unit = USP_UNIT_COUNT;
        }
        for (const struct usp_measure *earlier = measures; earlier < measure; earlier++)
            if (!strcmp(earlier->type.name, type->name))
                type->name = type->event;
        if (usp_value_is_periodic(type))
            measure->period = weight / count;
    }
    return measures;
}

struct usp_range usp_profile_dates(const struct usp_profile *profile)
{
    uint64_t start =
        profile->epoch_ns && profile->times.end ? profile->epoch_ns + profile->times.start : 0;
    return (struct usp_range){start, start + (profile->times.end - profile->times.start)};
}
