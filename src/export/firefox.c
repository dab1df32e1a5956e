/* Writes the Firefox Profiler's "processed" format. The Profiler upgrades old versions on load. */
#include "base/clock.h"
#include "base/search.h"
#include "export/export.h"
#include "export/firefox_samples.h"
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
    usp_id comm;                        /* the thread's latest name */
    struct usp_firefox_sample *samples; /* stb_ds array */
};

struct writer {
    struct usp_profile *profile;
    struct track *tracks;
    struct usp_intern_set track_set;
    struct usp_firefox_libraries libraries;
    const struct usp_measure *measures;
    const struct usp_function_file *files;
    struct usp_firefox_samples samples;
};

static void add_to_track(struct writer *writer, struct usp_sample sample, uint64_t count)
{
    const struct usp_trace *trace = &writer->profile->traces[sample.trace];
    struct track key = {trace->pid, trace->tid, trace->type, 0, NULL};
    uint32_t index =
        USP_INTERN(&writer->track_set, writer->tracks, key, offsetof(struct track, comm));
    writer->tracks[index].comm = trace->comm;
    arrput(writer->tracks[index].samples, ((struct usp_firefox_sample){sample, count}));
}

/* Some inputs have only each trace's totals, and one profile may be merged from both sorts. */
static void make_tracks(struct writer *writer)
{
    struct usp_profile *profile = writer->profile;
    USP_AUTO_FREE bool *has_samples = usp_zalloc(arrlenu(profile->traces), sizeof *has_samples);
    USP_SORT_BY_START(profile->samples);
    USP_EACH (sample, profile->samples) {
        has_samples[sample->trace] = true;
        add_to_track(writer, *sample, 1);
    }
    for (usp_id id = 0; id < arrlenu(profile->traces); id++) {
        const struct usp_trace *trace = &profile->traces[id];
        if (trace->count && !has_samples[id])
            add_to_track(writer, (struct usp_sample){.trace = id, .value = trace->weight},
                         trace->count);
    }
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
    thread.catalog.function_files = writer->files;
    bool is_cpu_time = false;
    USP_EACH (measure, writer->measures)
        is_cpu_time |= measure->id == track->type && !strcmp(measure->type.name, "cpu");
    json_object_set_new(
        object, "samples",
        usp_firefox_sample_table(&writer->samples, track->samples, is_cpu_time, &thread));
    json_object_set_new(object, "markers",
                        usp_firefox_marker_table(&writer->samples, track->samples, &thread));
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

static json_t *meta_of(const struct writer *writer)
{
    const struct usp_profile *profile = writer->profile;
    const struct usp_measure *measures = writer->measures;
    bool is_timed =
        measures && measures->period && usp_value_has_unit(&measures->type, USP_UNIT_NANOSECONDS);
    bool has_spans = profile->times.end && measures && !usp_value_is_periodic(&measures->type);
    uint64_t interval_ns = is_timed    ? measures->period
                           : has_spans ? writer->samples.slice_ns
                                       : USP_NS_PER_MS;
    return json_pack("{si si so sf sf so si si sb sb sb so s{ss ss ss}}", "version", GECKO_VERSION,
                     "preprocessedProfileVersion", PROCESSED_VERSION, "product",
                     printable(profile->strings[profile->title]), "interval",
                     (double)interval_ns / USP_NS_PER_MS, "startTime",
                     (double)usp_profile_dates(profile).start / USP_NS_PER_MS, "categories",
                     categories(profile), "processType", 0, "stackwalk", 1, "symbolicated", true,
                     "usesOnlyOneStackType", true, "sourceCodeIsNotOnSearchfox", true,
                     "markerSchema", usp_firefox_marker_schema(), "sampleUnits", "time", "ms",
                     "eventDelay", "ms", "threadCPUDelta", "µs");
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
    USP_AUTO_FREE struct usp_function_file *files = usp_function_files(profile);
    struct writer writer = {.profile = profile,
                            .libraries = {json_array(), json_object()},
                            .measures = measures,
                            .files = files};
    usp_firefox_samples_init(&writer.samples, profile);
    make_tracks(&writer);

    put("{\"meta\":", meta_of(&writer), out);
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
    usp_firefox_samples_deinit(&writer.samples);
    arrfree(measures);
}
