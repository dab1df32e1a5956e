#include "export/page_traces.h"

#include "base/alloc.h"
#include "export/page_json.h"
#include "export/timeline.h"
#include "profile/waits.h"

#include <inttypes.h>

struct thread {
    int32_t pid;
    int32_t tid;
    usp_id comm;
};

struct threads {
    struct thread *list;
    struct usp_intern_set set;
};

/* The samples of one event. */
struct total {
    uint64_t count;
    uint64_t weight;
};

void usp_page_tree_init(struct usp_call_tree *tree, struct usp_profile *profile)
{
    struct usp_trace *traces = profile->traces;
    profile->traces = NULL;
    USP_EACH (trace, traces) {
        arrput(profile->traces, *trace);
        struct usp_trace *waker = trace->waker ? &profile->traces[trace->waker - 1] : NULL;
        if (trace->count && waker && !waker->count) {
            waker->count = 1;
            waker->type = trace->type;
        }
    }
    usp_call_tree_init(tree, profile, USP_MERGE_BY_LINE);
    arrfree(profile->traces);
    profile->traces = traces;
}

/* Where the source gave no values, the weights are only counts. */
static bool has_values(const struct usp_call_tree *tree)
{
    return tree->calls[0].total_weight > tree->calls[0].total;
}

/* Returns the type in whose unit the page shows weights, or NULL if it shows only samples. */
static const struct usp_value_type *shown_type(const struct usp_flame_page *page)
{
    const struct usp_call_tree *tree = page->tree;
    if (!tree->calls[0].type)
        return NULL;
    const struct usp_value_type *type = &tree->value_types[tree->calls[0].type];
    const struct usp_call_tree *before = page->before;
    if (before && !usp_value_has_unit(&before->value_types[before->calls[0].type], type->unit))
        return NULL;
    if (!usp_value_is_periodic(type))
        return type;
    /* Two runs may differ in their periods, so even a counter's samples do not compare. */
    if (before)
        return has_values(tree) && has_values(before) ? type : NULL;
    return has_values(tree) && !usp_value_has_unit(type, USP_UNIT_COUNT) ? type : NULL;
}

/*
 * Converts a weight to thousandths of its event's average sample. Events have different units, and
 * this makes each event as wide as its number of samples.
 */
static uint64_t in_samples(uint64_t weight, struct total event)
{
    enum {
        PER_SAMPLE = 1000
    };
    if (!weight)
        return 0;
    double width = (double)weight / (double)event.weight * (double)event.count * PER_SAMPLE;
    return width < 0x1p64 ? USP_MAX((uint64_t)(width + 0.5), 1) : UINT64_MAX;
}

static void add_trace(uint32_t site, uint32_t thread, uint64_t samples, uint64_t weight, FILE *out)
{
    usp_page_list_add(site, out);
    usp_page_list_add(thread, out);
    usp_page_list_add(samples, out);
    usp_page_list_add(weight, out);
}

/* For a tree without a profile: a trace for each call that has samples of its own on any side. */
static void write_leaves(const char *key, const struct usp_flame_page *page,
                         const struct usp_call_tree *side, FILE *out)
{
    /* Amounts compare only if a sample stands for as much on each side. */
    const struct usp_call *root = page->compares_shares ? side->calls : page->tree->calls;
    struct total total = {root->total, root->total_weight};
    bool keeps_unit = shown_type(page);
    usp_page_list_begin(key, out);
    for (uint32_t i = 0; i < arrlenu(side->calls); i++) {
        uint64_t weight = side->calls[i].self_weight;
        if (page->tree->calls[i].self || (page->before && page->before->calls[i].self))
            add_trace(i, 0, side->calls[i].self, keeps_unit ? weight : in_samples(weight, total),
                      out);
    }
    usp_page_list_end(out);
}

static uint32_t thread_of(struct threads *threads, const struct usp_trace *trace)
{
    struct thread thread = {trace->pid, trace->tid, trace->comm};
    return USP_INTERN(&threads->set, threads->list, thread, sizeof thread);
}

static void write_threads(const struct usp_profile *profile, const struct thread *threads,
                          FILE *out)
{
    fputs(",\n\"threads\":[", out);
    USP_EACH (thread, threads) {
        fprintf(out, "%s\n[%" PRId32 ",%" PRId32 ",", thread == threads ? "" : ",", thread->pid,
                thread->tid);
        usp_page_text(profile->strings[thread->comm], out);
        fputs("]", out);
    }
    fputs("]", out);
}

/* Traces without samples are written too, so that the samples' indexes stay valid. */
static void write_traces(const struct usp_flame_page *page, struct threads *threads, FILE *out)
{
    const struct usp_profile *profile = page->profile;
    USP_AUTO_FREE struct total *totals = usp_zalloc(arrlenu(profile->value_types), sizeof *totals);
    USP_EACH (trace, profile->traces) {
        totals[trace->type].count += trace->count;
        totals[trace->type].weight = usp_add_weights(totals[trace->type].weight, trace->weight);
    }
    bool keeps_unit = shown_type(page);
    usp_page_list_begin("traces", out);
    USP_EACH (trace, profile->traces) {
        if (!trace->count) {
            add_trace(0, 0, 0, 0, out);
            continue;
        }
        add_trace(page->tree->leaves[trace - profile->traces], thread_of(threads, trace),
                  trace->count,
                  keeps_unit ? trace->weight : in_samples(trace->weight, totals[trace->type]), out);
    }
    usp_page_list_end(out);
}

static bool has_waits(const struct usp_profile *profile)
{
    USP_EACH (trace, profile->traces)
        if (trace->count && usp_wait_kind_of(profile, trace) != USP_WAIT_NONE)
            return true;
    return false;
}

/* Returns the call of the application's own frame in a trace. */
static uint32_t own_call(const struct usp_flame_page *page, const struct usp_wait_site *sites,
                         size_t trace)
{
    const struct usp_profile *profile = page->profile;
    size_t callees = sites[trace].depth;
    for (usp_id id = profile->traces[trace].stack; id > sites[trace].node;
         id = profile->nodes[id].caller) {
        usp_id location = profile->frames[profile->nodes[id].frame].location;
        callees += USP_MAX(profile->locations[location].line_count, 1);
    }
    uint32_t call = page->tree->leaves[trace];
    for (; callees; callees--)
        call = page->tree->calls[call].parent;
    return call;
}

static void write_waits(const struct usp_flame_page *page, struct threads *threads, FILE *out)
{
    struct usp_profile *profile = page->profile;
    const char *kinds[USP_WAIT_KIND_COUNT];
    for (enum usp_wait_kind kind = 0; kind < USP_WAIT_KIND_COUNT; kind++)
        kinds[kind] = usp_wait_kind_name(kind) ?: "running";
    fputs(",\n\"waits\":{\"kinds\":", out);
    usp_page_texts(kinds, USP_COUNT(kinds), out);

    USP_AUTO_FREE struct usp_wait_site *sites = usp_wait_sites(profile);
    usp_page_list_begin("traces", out);
    for (size_t i = 0; i < arrlenu(profile->traces); i++) {
        const struct usp_trace *trace = &profile->traces[i];
        enum usp_wait_kind kind = trace->count ? sites[i].kind : USP_WAIT_NONE;
        usp_page_list_add(kind, out);
        if (!kind)
            continue;
        const struct usp_trace *waker = usp_trace_waker(profile, trace);
        usp_page_list_add(sites[i].is_idle, out);
        usp_page_list_add(own_call(page, sites, i), out);
        usp_page_list_add(waker ? 1 + thread_of(threads, waker) : 0, out);
        if (waker) {
            usp_page_list_add(own_call(page, sites, trace->waker - 1), out);
            usp_page_list_add(page->tree->leaves[trace->waker - 1], out);
        }
    }
    usp_page_list_end(out);
    fputs("}", out);
}

static void write_timeline(const struct usp_profile *profile, FILE *out)
{
    struct usp_timeline timeline;
    if (!usp_timeline_init(&timeline, profile))
        return;
    fprintf(out, ",\n\"timeline\":{\"slotNs\":%" PRIu64 ",\"ticksPerSlot\":%d", timeline.slot_ns,
            USP_TICKS_PER_SLOT);
    usp_page_list_begin("ends", out);
    for (size_t i = 0; i < timeline.slot_count; i++)
        usp_page_list_add(timeline.ends[i], out);
    usp_page_list_end(out);
    usp_page_list_begin("traces", out);
    for (size_t i = 0; i < timeline.sample_count; i++)
        usp_page_list_add(timeline.samples[i].trace, out);
    usp_page_list_end(out);
    usp_page_list_begin("periods", out);
    for (size_t i = 0; timeline.periods_vary && i < timeline.sample_count; i++)
        usp_page_list_add(timeline.samples[i].value, out);
    usp_page_list_end(out);
    usp_page_list_begin("spans", out);
    for (size_t i = 0; timeline.has_spans && i < timeline.sample_count; i++) {
        struct usp_range ticks = usp_timeline_ticks(&timeline, &timeline.samples[i]);
        usp_page_list_add(ticks.end - ticks.start, out);
        if (ticks.start < ticks.end)
            usp_page_list_add(ticks.end % USP_TICKS_PER_SLOT, out);
    }
    usp_page_list_end(out);
    fputs("}", out);
    usp_timeline_deinit(&timeline);
}

void usp_page_write_traces(const struct usp_flame_page *page, FILE *out)
{
    const struct usp_value_type *type = shown_type(page);
    if (type) {
        fputs(",\n\"measure\":", out);
        usp_page_texts((const char *[]){type->unit, type->verb, type->event}, 3, out);
    }
    if (!page->profile) {
        write_leaves("traces", page, page->tree, out);
        if (page->before)
            write_leaves("tracesBefore", page, page->before, out);
        return;
    }
    struct threads threads = {0};
    write_traces(page, &threads, out);
    if (has_waits(page->profile))
        write_waits(page, &threads, out);
    write_threads(page->profile, threads.list, out);
    write_timeline(page->profile, out);
    usp_intern_deinit(&threads.set);
    arrfree(threads.list);
}
