#include "export/firefox_samples.h"

#include "base/clock.h"
#include "export/measure.h"
#include "profile/escape.h"
#include "profile/waits.h"

enum {
    SLICES_IN_PROFILE = 2000, /* about one for each pixel of the timeline */
    MOST_SLICES = 200000,     /* of all tracks together */
    MARKER_IS_INTERVAL = 1,
};

#define MARKER_TYPE "Wait"

static bool is_sliced(const struct usp_profile *profile, const struct usp_sample *sample)
{
    return !usp_value_is_periodic(&profile->value_types[profile->traces[sample->trace].type]);
}

static const char *wait_of(const struct usp_profile *profile, const struct usp_trace *trace)
{
    bool is_off_cpu = !strcmp(profile->value_types[trace->type].event, USP_EVENT_OFF_CPU);
    return usp_label_value(profile, trace->labels, USP_LABEL_WAIT)
               ?: is_off_cpu ? usp_wait_kind_name(USP_WAIT_OTHER)
                             : NULL;
}

void usp_firefox_samples_init(struct usp_firefox_samples *samples, struct usp_profile *profile)
{
    double sliced_ns = 0;
    USP_EACH (sample, profile->samples)
        if (is_sliced(profile, sample))
            sliced_ns += (double)(sample->time_ns - usp_sample_start_ns(sample));
    uint64_t finest_ns =
        USP_MAX((profile->times.end - profile->times.start) / SLICES_IN_PROFILE, USP_NS_PER_MS);
    *samples = (struct usp_firefox_samples){
        .profile = profile,
        .slice_ns =
            USP_MAX(finest_ns, (uint64_t)USP_MIN(sliced_ns / MOST_SLICES, (double)INT64_MAX)),
        .stacks = usp_zalloc(arrlenu(profile->traces), sizeof *samples->stacks),
        .has_waits = usp_zalloc(arrlenu(profile->value_types), sizeof *samples->has_waits),
    };
    USP_EACH (trace, profile->traces)
        samples->has_waits[trace->type] |= wait_of(profile, trace) != NULL;
}

void usp_firefox_samples_deinit(struct usp_firefox_samples *samples)
{
    free(samples->stacks);
    free(samples->has_waits);
}

static int stack_of(struct usp_firefox_samples *samples, usp_id trace,
                    struct usp_firefox_thread *thread)
{
    uint32_t *stack = &samples->stacks[trace];
    *stack = *stack ?: 1 + usp_firefox_stack(thread, &samples->profile->traces[trace]);
    return (int)*stack - 1;
}

static double milliseconds_at(const struct usp_profile *profile, uint64_t time_ns)
{
    return (double)(time_ns - USP_MIN(profile->times.start, time_ns)) / USP_NS_PER_MS;
}

static const char *weight_type_of(const struct usp_value_type *type)
{
    if (usp_value_is_periodic(type))
        return "samples";
    if (usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return "tracing-ms";
    return usp_value_has_unit(type, USP_UNIT_BYTES) ? "bytes" : "samples";
}

static json_t *weight_of(const struct usp_value_type *type, const struct usp_firefox_sample *row)
{
    if (usp_value_is_periodic(type))
        return json_integer(usp_signed_weight(row->count));
    return usp_value_has_unit(type, USP_UNIT_NANOSECONDS)
               ? json_real((double)row->sample.value / USP_NS_PER_MS)
               : json_integer(usp_signed_weight(row->sample.value));
}

static int earliest_first(const void *left, const void *right)
{
    const struct usp_sample *a = &((const struct usp_firefox_sample *)left)->sample;
    const struct usp_sample *b = &((const struct usp_firefox_sample *)right)->sample;
    return USP_ORDER(a->time_ns, b->time_ns) ?: USP_ORDER(a->trace, b->trace);
}

/* Returns the track with its long spans in slices, as an stb_ds array in time order. */
static struct usp_firefox_sample *slices_of(const struct usp_firefox_samples *samples,
                                            const struct usp_firefox_sample *track)
{
    struct usp_firefox_sample *rows = NULL;
    USP_EACH (whole, track) {
        const struct usp_sample *sample = &whole->sample;
        struct usp_firefox_sample rest = *whole;
        struct usp_range slice = {usp_sample_start_ns(sample), 0};
        while (sample->value && is_sliced(samples->profile, sample) &&
               sample->time_ns - slice.start > samples->slice_ns) {
            slice.end = slice.start + samples->slice_ns;
            struct usp_firefox_sample row = *whole;
            row.sample.time_ns = slice.end;
            row.sample.value = usp_sample_value_in(sample, slice);
            rest.sample.value -= row.sample.value;
            arrput(rows, row);
            slice.start = slice.end;
        }
        arrput(rows, rest);
    }
    USP_SORT(rows, earliest_first);
    return rows;
}

/* The Profiler draws CPU time as the height of a track, so a wait lies flat. */
json_t *usp_firefox_sample_table(struct usp_firefox_samples *samples,
                                 const struct usp_firefox_sample *track, bool is_cpu_time,
                                 struct usp_firefox_thread *thread)
{
    const struct usp_profile *profile = samples->profile;
    usp_id type_id = profile->traces[track->sample.trace].type;
    const struct usp_value_type *type = &profile->value_types[type_id];
    bool knows_cpu_time =
        is_cpu_time || (samples->has_waits[type_id] && !strcmp(type->event, USP_EVENT_WALL_TIME));
    json_t *table =
        usp_firefox_table((const char *[]){"stack", "time", "weight", "threadCPUDelta", NULL});
    struct usp_firefox_sample *rows = slices_of(samples, track);
    USP_EACH (row, rows) {
        const struct usp_sample *sample = &row->sample;
        bool runs =
            knows_cpu_time && sample->time_ns && !wait_of(profile, &profile->traces[sample->trace]);
        double time_ms =
            profile->times.end ? milliseconds_at(profile, sample->time_ns) : (double)(row - rows);
        usp_firefox_add_row(table,
                            json_pack("[ifoI]", stack_of(samples, sample->trace, thread), time_ms,
                                      weight_of(type, row),
                                      (json_int_t)(runs ? sample->value / USP_NS_PER_US : 0)));
    }
    arrfree(rows);
    if (!knows_cpu_time || !profile->times.end)
        json_object_del(table, "threadCPUDelta");
    json_object_set_new(table, "weightType", json_string(weight_type_of(type)));
    return table;
}

static json_t *waker_text(const struct usp_profile *profile, const struct usp_trace *waker)
{
    USP_AUTO_FREE char *comm = usp_printable(profile->strings[waker->comm]);
    return json_sprintf("%s (thread %d)", comm, waker->tid);
}

static void add_marker(struct usp_firefox_samples *samples, usp_id id, struct usp_range span,
                       struct usp_firefox_thread *thread, json_t *table)
{
    const struct usp_profile *profile = samples->profile;
    const struct usp_trace *trace = &profile->traces[id];
    USP_AUTO_FREE char *kind = usp_printable(wait_of(profile, trace));
    USP_AUTO_FREE char *name = usp_format("Wait: %s", kind);
    double start_ms = milliseconds_at(profile, span.start);
    json_t *data = json_pack("{ss ss s{sf si}}", "type", MARKER_TYPE, "kind", kind, "cause", "time",
                             start_ms, "stack", stack_of(samples, id, thread));
    if (trace->waker)
        json_object_set_new(data, "waker", waker_text(profile, usp_trace_waker(profile, trace)));
    /* The last category, which follows those of the kinds of frame, is "Other". */
    usp_firefox_add_row(table, json_pack("[iofiif]", (int)arrlenu(profile->kinds), data,
                                         milliseconds_at(profile, span.end),
                                         (int)usp_catalog_text(&thread->catalog, name),
                                         MARKER_IS_INTERVAL, start_ms));
}

/* Periodic samples of one wait adjoin, and make one marker. */
json_t *usp_firefox_marker_table(struct usp_firefox_samples *samples,
                                 const struct usp_firefox_sample *track,
                                 struct usp_firefox_thread *thread)
{
    const struct usp_profile *profile = samples->profile;
    json_t *table = usp_firefox_table(
        (const char *[]){"category", "data", "endTime", "name", "phase", "startTime", NULL});
    for (size_t i = 0; i < arrlenu(track); i++) {
        const struct usp_sample *first = &track[i].sample;
        struct usp_range span = {usp_sample_start_ns(first), first->time_ns};
        if (span.start == span.end || !wait_of(profile, &profile->traces[first->trace]))
            continue;
        while (!is_sliced(profile, first) && i + 1 < arrlenu(track) &&
               track[i + 1].sample.trace == first->trace &&
               usp_sample_start_ns(&track[i + 1].sample) <= span.end)
            span.end = track[++i].sample.time_ns;
        add_marker(samples, first->trace, span, thread, table);
    }
    return table;
}

json_t *usp_firefox_marker_schema(void)
{
    return json_pack("[{ss s[sss] s[{ss ss ss sb} {ss ss ss sb}]}]", "name", MARKER_TYPE, "display",
                     "marker-chart", "marker-table", "timeline-overview", "fields", "key", "kind",
                     "label", "Kind", "format", "string", "searchable", true, "key", "waker",
                     "label", "Woken by", "format", "string", "searchable", true);
}
