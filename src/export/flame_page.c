/* Writes the JSON that viewer/profile.js describes and reads. */
#include "export/flame_page.h"

#include "base/alloc.h"
#include "export/timeline.h"
#include "profile/escape.h"

#include <inttypes.h>
#include <string.h>

/* The page before and after its profile, from viewer/bundle.py. */
extern const char usp_viewer_head[];
extern const char usp_viewer_tail[];

/* An stb_ds string map, used as a set that numbers its keys in order of arrival. */
struct path {
    const char *key;
};

struct thread {
    int32_t pid;
    int32_t tid;
    usp_id comm;
};

/* A list is numbers in a JSON string, as viewer/numbers.js describes them. */
static void list_begin(const char *key, FILE *out)
{
    fprintf(out, ",\n\"%s\":\"", key);
}

static void list_add(uint64_t number, FILE *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    enum {
        BASE = 32
    };
    for (; number >= BASE; number /= BASE)
        putc_unlocked(digits[BASE + number % BASE], out);
    putc_unlocked(digits[number], out);
}

static void list_end(FILE *out)
{
    putc_unlocked('"', out);
}

/* Without a '<', no text can end the script element or open a comment in it. */
static int write_script_safe(const char *json, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (json[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(json[i], (FILE *)out);
    }
    return 0;
}

static void write_text(const char *text, FILE *out)
{
    json_t *string = usp_json_text(text);
    json_dump_callback(string, write_script_safe, out, JSON_ENCODE_ANY);
    json_decref(string);
}

/* Line by line, so that a stray byte in one does not get every newline spelled out. */
static void write_lines(const char *key, const char *text, FILE *out)
{
    USP_AUTO_FREE char *copy = usp_strdup(text);
    fprintf(out, ",\n\"%s\":[", key);
    for (char *rest = copy; rest && *rest;) {
        fputs(rest == copy ? "" : ",", out);
        write_text(strsep(&rest, "\n"), out);
    }
    fputs("]", out);
}

static ptrdiff_t path_index(struct path **paths, const char *path)
{
    ptrdiff_t index = shgeti(*paths, path);
    if (index >= 0)
        return index;
    shputs(*paths, (struct path){path});
    return shlen(*paths) - 1;
}

static const char *kind_name(const struct usp_label *label)
{
    static const char *const headings[USP_LABEL_FUNCTION] = {
        [USP_LABEL_ALL] = "all",
        [USP_LABEL_EVENT] = "event",
        [USP_LABEL_COMMAND] = "command",
        [USP_LABEL_INCOMPLETE] = "incomplete",
    };
    return label->frame_kind ? label->frame_kind->name : headings[label->kind];
}

static void write_labels(const struct usp_label *labels, FILE *out)
{
    struct path *paths = NULL;
    fputs(",\n\"labels\":[", out);
    USP_EACH (label, labels) {
        ptrdiff_t module = path_index(&paths, label->module);
        ptrdiff_t file = path_index(&paths, label->file);
        fputs(label == labels ? "\n[" : ",\n[", out);
        write_text(label->name, out);
        fprintf(out, ",%td,%td,", module, file);
        write_text(kind_name(label), out);
        fputs(label->inlined ? ",1]" : ",0]", out);
    }
    fputs("],\n\"paths\":[", out);
    for (ptrdiff_t i = 0; i < shlen(paths); i++) {
        fputs(i ? ",\n" : "\n", out);
        write_text(paths[i].key, out);
    }
    fputs("]", out);
    shfree(paths);
}

static void write_pair(const char *first, const char *second, FILE *out)
{
    fputs("[", out);
    write_text(first, out);
    fputs(",", out);
    write_text(second, out);
    fputs("]", out);
}

static void write_languages(const struct usp_label *labels, FILE *out)
{
    struct path *names = NULL;
    fputs(",\n\"languages\":[", out);
    USP_EACH (label, labels) {
        ptrdiff_t count = shlen(names);
        if (!label->frame_kind || path_index(&names, label->frame_kind->name) < count)
            continue;
        fputs(count ? "," : "", out);
        write_pair(label->frame_kind->name, label->frame_kind->language, out);
    }
    fputs("]", out);
    shfree(names);
}

/* A caller is usually the call just before, so its distance is shorter to write than its index. */
static void write_sites(const struct usp_call *calls, FILE *out)
{
    list_begin("sites", out);
    for (uint32_t i = 0; i < arrlenu(calls); i++) {
        list_add(i - calls[i].parent, out);
        list_add(calls[i].label, out);
        list_add(calls[i].line, out);
    }
    list_end(out);
}

/* For each call, the one that heads its event: the root, unless there are several. From malloc. */
static uint32_t *find_events(const struct usp_call_tree *tree)
{
    uint32_t *events = usp_zalloc(arrlenu(tree->calls), sizeof *events);
    for (uint32_t i = 0; i < arrlenu(tree->calls); i++) {
        bool is_event = tree->labels[tree->calls[i].label].kind == USP_LABEL_EVENT;
        events[i] = is_event ? i : events[tree->calls[i].parent];
    }
    return events;
}

/*
 * A weight in thousandths of its event's average sample. Events have different units, and this
 * makes each as wide as its number of samples. A measured type, on its own, keeps its unit.
 */
static uint64_t width_of(const struct usp_call_tree *tree, uint32_t event, uint64_t weight)
{
    enum {
        PER_SAMPLE = 1000
    };
    if (usp_measured_type(tree, tree->calls))
        return weight;
    const struct usp_call *top = &tree->calls[event];
    double width = (double)weight / (double)top->total_weight * (double)top->total * PER_SAMPLE;
    return width < 0x1p64 ? USP_MAX((uint64_t)(width + 0.5), 1) : UINT64_MAX;
}

static void add_trace(uint32_t site, uint32_t thread, uint64_t samples, uint64_t width, FILE *out)
{
    list_add(site, out);
    list_add(thread, out);
    list_add(samples, out);
    list_add(width, out);
}

/* For a tree without a profile: a trace for each call that has samples of its own. */
static void write_leaves(const char *key, const struct usp_call_tree *tree, FILE *out)
{
    USP_AUTO_FREE uint32_t *events = find_events(tree);
    list_begin(key, out);
    for (uint32_t i = 0; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (call->self)
            add_trace(i, 0, call->self, width_of(tree, events[i], call->self_weight), out);
    }
    list_end(out);
}

static void write_threads(const struct usp_profile *profile, const struct thread *threads,
                          FILE *out)
{
    fputs(",\n\"threads\":[", out);
    USP_EACH (thread, threads) {
        fprintf(out, "%s\n[%" PRId32 ",%" PRId32 ",", thread == threads ? "" : ",", thread->pid,
                thread->tid);
        write_text(profile->strings[thread->comm], out);
        fputs("]", out);
    }
    fputs("]", out);
}

/* Traces that a filter has emptied stay, so that the samples' indexes hold. */
static void write_traces(const struct usp_call_tree *tree, const struct usp_profile *profile,
                         FILE *out)
{
    USP_AUTO_FREE uint32_t *events = find_events(tree);
    struct thread *threads = NULL;
    struct usp_intern_set thread_set = {0};
    list_begin("traces", out);
    USP_EACH (trace, profile->traces) {
        if (!trace->count) {
            add_trace(0, 0, 0, 0, out);
            continue;
        }
        uint32_t leaf = tree->leaves[trace - profile->traces];
        struct thread thread = {trace->pid, trace->tid, trace->comm};
        uint32_t index = USP_INTERN(&thread_set, threads, thread, sizeof thread);
        add_trace(leaf, index, trace->count, width_of(tree, events[leaf], trace->weight), out);
    }
    list_end(out);
    write_threads(profile, threads, out);
    usp_intern_deinit(&thread_set);
    arrfree(threads);
}

static void write_timeline(const struct usp_profile *profile, FILE *out)
{
    struct usp_timeline timeline;
    if (!usp_timeline_init(&timeline, profile))
        return;
    fprintf(out, ",\n\"timeline\":{\"slotNs\":%" PRIu64, timeline.slot_ns);
    list_begin("ends", out);
    for (size_t i = 0; i < timeline.slot_count; i++)
        list_add(timeline.ends[i], out);
    list_end(out);
    list_begin("traces", out);
    for (size_t i = 0; i < timeline.sample_count; i++)
        list_add(timeline.samples[i].trace, out);
    list_end(out);
    list_begin("periods", out);
    for (size_t i = 0; timeline.periods_vary && i < timeline.sample_count; i++)
        list_add(timeline.samples[i].value, out);
    list_end(out);
    fputs("}", out);
    usp_timeline_deinit(&timeline);
}

void usp_flame_page_write(const struct usp_flame_page *page, FILE *out)
{
    flockfile(out);
    fputs(usp_viewer_head, out);
    fputs("{\"title\":", out);
    write_text(page->title, out);
    write_lines("summary", page->summary, out);
    write_lines("losses", page->losses ?: "", out);
    write_labels(page->tree->labels, out);
    write_languages(page->tree->labels, out);
    write_sites(page->tree->calls, out);
    if (page->profile) {
        write_traces(page->tree, page->profile, out);
        write_timeline(page->profile, out);
    } else {
        write_leaves("traces", page->tree, out);
    }
    if (page->before)
        write_leaves("tracesBefore", page->before, out);
    const struct usp_value_type *type = usp_measured_type(page->tree, page->tree->calls);
    if (type) {
        fputs(",\n\"measure\":", out);
        write_pair(type->unit, type->verb, out);
    }
    fputs("}", out);
    fputs(usp_viewer_tail, out);
    funlockfile(out);
}
