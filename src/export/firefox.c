/* Writes the Firefox Profiler's "processed" format. The Profiler upgrades old versions on load. */
#include "base/clock.h"
#include "base/search.h"
#include "export/export.h"
#include "export/firefox_thread.h"
#include "export/measure.h"
#include "profile/escape.h"

enum {
    PROCESSED_VERSION = 55,
    GECKO_VERSION = 24,
    DIGITS = 15,
};

/* The samples of one event in one thread. */
struct track {
    int32_t pid;
    int32_t tid;
    usp_id type;
    usp_id comm;                /* the thread's latest name */
    struct usp_sample *samples; /* stb_ds array */
};

struct writer {
    struct usp_profile *profile;
    struct track *tracks;
    struct usp_intern_set track_set;
    struct usp_firefox_libraries libraries;
    const struct usp_measure *measures;
    uint32_t *stacks; /* by trace: its stack's index in its track, plus 1 */
};

static void add_to_track(struct writer *writer, struct usp_sample sample)
{
    const struct usp_trace *trace = &writer->profile->traces[sample.trace];
    struct track key = {trace->pid, trace->tid, trace->type, 0, NULL};
    uint32_t index =
        USP_INTERN(&writer->track_set, writer->tracks, key, offsetof(struct track, comm));
    writer->tracks[index].comm = trace->comm;
    arrput(writer->tracks[index].samples, sample);
}

static const char *weight_type_of(const struct usp_value_type *type)
{
    if (usp_value_is_periodic(type))
        return "samples";
    if (usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return "tracing-ms";
    return usp_value_has_unit(type, USP_UNIT_BYTES) ? "bytes" : "samples";
}

static json_t *weight_of(const struct usp_profile *profile, const struct usp_sample *sample)
{
    const struct usp_trace *trace = &profile->traces[sample->trace];
    const struct usp_value_type *type = &profile->value_types[trace->type];
    if (usp_value_is_periodic(type))
        return json_integer(arrlenu(profile->samples) ? 1 : usp_signed_weight(trace->count));
    return usp_value_has_unit(type, USP_UNIT_NANOSECONDS)
               ? json_real((double)sample->value / USP_NS_PER_MS)
               : json_integer(usp_signed_weight(sample->value));
}

static json_t *samples_of(struct writer *writer, const struct track *track,
                          struct usp_firefox_thread *thread)
{
    const struct usp_profile *profile = writer->profile;
    json_t *table =
        usp_firefox_table((const char *[]){"stack", "time", "weight", "threadCPUDelta", NULL});
    const struct usp_value_type *type = &profile->value_types[track->type];
    bool is_cpu_time = false;
    USP_EACH (measure, writer->measures)
        is_cpu_time |= measure->id == track->type && !strcmp(measure->type.name, "cpu");
    USP_EACH (sample, track->samples) {
        const struct usp_trace *trace = &profile->traces[sample->trace];
        uint32_t *stack = &writer->stacks[sample->trace];
        *stack = *stack ?: 1 + usp_firefox_stack(thread, trace);
        double time_ms = sample->time_ns
                             ? (double)(sample->time_ns - profile->times.start) / USP_NS_PER_MS
                             : (double)(sample - track->samples);
        usp_firefox_add_row(
            table,
            json_pack("[ifoo]", (int)*stack - 1, time_ms, weight_of(profile, sample),
                      is_cpu_time ? json_integer(usp_signed_weight(sample->value / USP_NS_PER_US))
                                  : json_null()));
    }
    if (!is_cpu_time)
        json_object_del(table, "threadCPUDelta");
    json_object_set_new(table, "weightType", json_string(weight_type_of(type)));
    return table;
}

static json_t *printable(const char *text)
{
    USP_AUTO_FREE char *copy = usp_printable(text);
    return json_string(copy);
}

static json_t *thread_of(struct writer *writer, const struct track *track)
{
    const char **strings = writer->profile->strings;
    const char *comm = strings[track->comm ?: writer->profile->title];
    const char *process = comm;
    USP_EACH (other, writer->tracks)
        if (other->tid == track->pid && other->comm)
            process = strings[other->comm];
    USP_AUTO_FREE char *name =
        arrlenu(writer->measures) > 1
            ? usp_format("%s (%s)", comm, writer->profile->value_types[track->type].event)
            : usp_strdup(comm);
    json_t *object =
        json_pack("{so so so si sb ss si sn si sn s[]}", "name", printable(name), "processName",
                  printable(process), "pid", json_sprintf("%d", USP_MAX(track->pid, 0)), "tid",
                  USP_MAX(track->tid, 0), "isMainThread", track->pid == track->tid, "processType",
                  "default", "processStartupTime", 0, "processShutdownTime", "registerTime", 0,
                  "unregisterTime", "pausedRanges");
    struct usp_firefox_thread thread;
    usp_firefox_thread_init(&thread, writer->profile);
    json_object_set_new(object, "samples", samples_of(writer, track, &thread));
    usp_firefox_add_tables(&thread, &writer->libraries, object);
    usp_firefox_thread_deinit(&thread);
    return object;
}

/* The Firefox Profiler draws a colour that it does not know as grey. */
static json_t *category(const char *name, const char *color)
{
    return json_pack("{ss ss s[s]}", "name", name, "color", color, "subcategories", "Other");
}

static json_t *categories(const struct usp_profile *profile)
{
    json_t *list = json_array();
    USP_EACH (kind, profile->kinds)
        json_array_append_new(list, category((*kind)->language, (*kind)->color));
    json_array_append_new(list, category("Other", "grey")); /* grey marks the default category */
    return list;
}

static json_t *meta_of(const struct usp_profile *profile, const struct usp_measure *measures)
{
    bool is_timed =
        measures && measures->period && usp_value_has_unit(&measures->type, USP_UNIT_NANOSECONDS);
    return json_pack("{si si so sf sf so si si sb sb sb s[] s{ss ss ss}}", "version", GECKO_VERSION,
                     "preprocessedProfileVersion", PROCESSED_VERSION, "product",
                     printable(profile->strings[profile->title]), "interval",
                     is_timed ? (double)measures->period / USP_NS_PER_MS : 1.0, "startTime",
                     (double)usp_profile_dates(profile).start / USP_NS_PER_MS, "categories",
                     categories(profile), "processType", 0, "stackwalk", 1, "symbolicated", true,
                     "usesOnlyOneStackType", true, "sourceCodeIsNotOnSearchfox", true,
                     "markerSchema", "sampleUnits", "time", "ms", "eventDelay", "ms",
                     "threadCPUDelta", "µs");
}

static void put(const char *before, json_t *value, FILE *out)
{
    fputs(before, out);
    json_dumpf(value, out, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    json_decref(value);
}

void usp_write_firefox(struct usp_profile *profile, FILE *out)
{
    struct usp_measure *measures = usp_measures_of(profile);
    struct writer writer = {.profile = profile,
                            .libraries = {json_array(), json_object()},
                            .measures = measures,
                            .stacks = usp_zalloc(arrlenu(profile->traces), sizeof *writer.stacks)};
    USP_SORT_BY_START(profile->samples);
    USP_EACH (sample, profile->samples)
        add_to_track(&writer, *sample);
    for (usp_id id = 0; !arrlenu(profile->samples) && id < arrlenu(profile->traces); id++)
        if (profile->traces[id].count)
            add_to_track(&writer, (struct usp_sample){.trace = id});

    put("{\"meta\":", meta_of(profile, measures), out);
    fputs(",\n\"threads\":[", out);
    USP_EACH (track, writer.tracks) {
        put(track == writer.tracks ? "\n" : ",\n", thread_of(&writer, track), out);
        arrfree(track->samples);
    }
    put("],\n\"libs\":", writer.libraries.list, out);
    fputs("}\n", out);

    json_decref(writer.libraries.indexes);
    arrfree(writer.tracks);
    usp_intern_deinit(&writer.track_set);
    free(writer.stacks);
    arrfree(measures);
}
