#include "profile/headline.h"

#include "profile/amount.h"
#include "profile/escape.h"
#include "profile/frame_filter.h"
#include "profile/function_files.h"
#include "profile/placeholders.h"
#include "profile/waits.h"

enum {
    LEAST_RUNNING_SHARE = 20,
    MOST_EVENTS = 16,
    MOST_FUNCTIONS = 4096, /* bounds memory, because an agent runs for months */
    LONGEST_NAME = 80,
};

struct heat {
    char *key; /* "NAME\nMODULE\nFILE", with a printable NAME */
    uint64_t value;
};

struct usp_headline_event {
    char *name;
    bool is_time;
    bool is_cpu_time;
    uint64_t count;
    uint64_t running; /* weights */
    uint64_t waiting;
    struct heat *functions; /* the self weight while running; an stb_ds string map */
};

static struct usp_headline_event *event_for(struct usp_headline *headline,
                                            const struct usp_value_type *type)
{
    USP_EACH (event, headline->events)
        if (!strcmp(event->name, type->event))
            return event;
    if (arrlenu(headline->events) == MOST_EVENTS)
        return NULL;
    bool is_time = usp_value_has_unit(type, USP_UNIT_NANOSECONDS);
    struct usp_headline_event event = {usp_strdup(type->event), is_time,
                                       .is_cpu_time = is_time && !strcmp(type->name, "cpu")};
    sh_new_strdup(event.functions);
    arrput(headline->events, event);
    return &arrlast(headline->events);
}

static int hottest_first(const void *left, const void *right)
{
    const struct heat *a = left;
    const struct heat *b = right;
    return USP_ORDER(b->value, a->value) ?: strcmp(a->key, b->key);
}

/* Forgets the colder half of the functions once there are too many. */
static void prune(struct usp_headline_event *event)
{
    size_t count = shlenu(event->functions);
    if (count <= MOST_FUNCTIONS)
        return;
    struct heat *old = event->functions;
    USP_AUTO_FREE struct heat *ranking =
        memcpy(usp_zalloc(count, sizeof *old), old, count * sizeof *old);
    qsort(ranking, count, sizeof *ranking, hottest_first);
    event->functions = NULL;
    sh_new_strdup(event->functions);
    for (size_t i = 0; i < MOST_FUNCTIONS / 2; i++)
        shput(event->functions, ranking[i].key, ranking[i].value);
    shfree(old);
}

/* A function's self weight in one event. */
struct leaf {
    usp_id name;     /* or 0 */
    usp_id location; /* only if it has no name */
    usp_id module_path;
    usp_id file;
    uint32_t event;
    uint64_t weight;
};

static const struct usp_location *location_at(const struct usp_profile *profile, usp_id node)
{
    return &profile->locations[profile->frames[profile->nodes[node].frame].location];
}

static bool has_scripts(const struct usp_profile *profile)
{
    USP_EACH (location, profile->locations)
        if (usp_location_is_of_runtime(location))
            return true;
    return false;
}

/*
 * Time in an interpreter counts for the script's function that it runs, since the interpreter's own
 * functions are the hottest in any script. Returns that function's node for each node, or 0. From
 * malloc.
 */
static usp_id *script_nodes(const struct usp_profile *profile)
{
    usp_id *nodes = usp_zalloc(arrlenu(profile->nodes), sizeof *nodes);
    USP_AUTO_FREE uint64_t *interpreted_kinds = usp_interpreted_kinds(profile);
    for (usp_id id = 1; id < arrlenu(profile->nodes); id++) {
        const struct usp_location *location = location_at(profile, id);
        usp_id above = nodes[profile->nodes[id].caller];
        if (usp_location_is_of_runtime(location))
            nodes[id] = id;
        else if (above &&
                 interpreted_kinds[location->module] & USP_BIT(location_at(profile, above)->kind))
            nodes[id] = above;
    }
    return nodes;
}

static struct leaf leaf_of(const struct usp_profile *profile, usp_id node,
                           const struct usp_function_file *files)
{
    const struct usp_location *location = location_at(profile, node);
    struct leaf leaf = {0};
    if (location->line_count) {
        leaf.name = profile->lines[location->first_line].function;
        leaf.file = files[location->first_line].file;
    }
    leaf.location = leaf.name ? 0 : (usp_id)(location - profile->locations);
    if (!usp_location_is_of_runtime(location))
        leaf.module_path = profile->modules[location->module].path;
    return leaf;
}

static void add_leaf(struct usp_headline_event *event, const struct usp_profile *profile,
                     const struct leaf *leaf)
{
    char placeholder[USP_PLACEHOLDER_SIZE];
    if (!leaf->name)
        usp_write_placeholder(profile, &profile->locations[leaf->location], placeholder);
    USP_AUTO_FREE char *name =
        usp_printable(leaf->name ? profile->strings[leaf->name] : placeholder);
    USP_AUTO_FREE char *key = usp_format("%s\n%s\n%s", name, profile->strings[leaf->module_path],
                                         profile->strings[leaf->file]);
    uint64_t weight = usp_add_weights(shget(event->functions, key), leaf->weight);
    shput(event->functions, key, weight);
}

static void add_traces(struct usp_headline *headline, const struct usp_profile *profile)
{
    USP_AUTO_FREE struct usp_function_file *files = usp_function_files(profile);
    USP_AUTO_FREE usp_id *scripts = has_scripts(profile) ? script_nodes(profile) : NULL;
    struct leaf *leaves = NULL;
    struct usp_intern_set leaf_set = {0};
    /* By node: 1 + the leaf that it last had. Many threads have the same stack. */
    USP_AUTO_FREE uint32_t *known = usp_zalloc(arrlenu(profile->nodes), sizeof *known);
    USP_EACH (trace, profile->traces) {
        struct usp_headline_event *event =
            trace->count ? event_for(headline, &profile->value_types[trace->type]) : NULL;
        if (!event)
            continue;
        bool waits = usp_wait_kind_of(profile, trace) != USP_WAIT_NONE;
        uint64_t *sum = waits ? &event->waiting : &event->running;
        *sum = usp_add_weights(*sum, trace->weight);
        event->count += trace->count;
        if (waits || !trace->stack)
            continue;
        uint32_t index = (uint32_t)(event - headline->events);
        uint32_t *number = &known[trace->stack];
        if (!leaves || !*number || leaves[*number - 1].event != index) {
            usp_id node = scripts && scripts[trace->stack] ? scripts[trace->stack] : trace->stack;
            struct leaf leaf = leaf_of(profile, node, files);
            leaf.event = index;
            *number = 1 + USP_INTERN(&leaf_set, leaves, leaf, USP_END_OF(struct leaf, event));
        }
        leaves[*number - 1].weight = usp_add_weights(leaves[*number - 1].weight, trace->weight);
    }
    USP_EACH (leaf, leaves)
        add_leaf(&headline->events[leaf->event], profile, leaf);
    arrfree(leaves);
    usp_intern_deinit(&leaf_set);
}

void usp_headline_add(struct usp_headline *headline, const struct usp_profile *profile)
{
    if (profile->times.start) {
        struct usp_range *times = &headline->times;
        times->start =
            times->end ? USP_MIN(times->start, profile->times.start) : profile->times.start;
        times->end = USP_MAX(times->end, profile->times.end);
    }
    headline->gap_ns += profile->gap_ns;
    headline->is_filtered |= profile->filtered_count || profile->filters;
    add_traces(headline, profile);
    USP_EACH (event, headline->events)
        prune(event);
}

uint64_t usp_headline_span_ns(const struct usp_headline *headline)
{
    uint64_t span_ns = headline->times.end - headline->times.start - (headline->times.end > 0);
    return span_ns - USP_MIN(headline->gap_ns, span_ns);
}

void usp_headline_deinit(struct usp_headline *headline)
{
    USP_EACH (event, headline->events) {
        free(event->name);
        shfree(event->functions);
    }
    arrfree(headline->events);
}

/* The line is about one event: CPU time if there is any, else the one with the most samples. */
static const struct usp_headline_event *main_event(const struct usp_headline *headline)
{
    const struct usp_headline_event *best = headline->events;
    USP_EACH (event, headline->events)
        if (event->is_cpu_time != best->is_cpu_time ? event->is_cpu_time
                                                    : event->count > best->count)
            best = event;
    return best;
}

static void print_time(const char **separator, uint64_t ns, const char *what, FILE *out)
{
    if (!ns)
        return;
    fprintf(out, "%s%s%s", *separator, usp_time_amount(ns).text, what);
    *separator = ", ";
}

static void print_hottest(const struct usp_headline_event *event, const char *separator, FILE *out)
{
    const struct heat *hottest = event->functions;
    for (size_t i = 1; i < shlenu(event->functions); i++)
        if (hottest_first(&event->functions[i], hottest) < 0)
            hottest = &event->functions[i];
    size_t length = strcspn(hottest->key, "\n");
    size_t shown = USP_MIN(length, LONGEST_NAME);
    while (shown < length && (hottest->key[shown] & 0xc0) == 0x80) /* within a UTF-8 character */
        shown++;
    fprintf(out, "%shottest: %.*s%s (%.1f%%%s)", separator, (int)shown, hottest->key,
            shown < length ? "..." : "", 100 * (double)hottest->value / (double)event->running,
            event->waiting ? " of running" : "");
}

bool usp_headline_print(const struct usp_headline *headline, uint64_t cpu_ns,
                        uint64_t sampled_cpu_ns, FILE *out)
{
    const struct usp_headline_event *event = main_event(headline);
    if (!event)
        return false;
    const char *separator = "";
    print_time(&separator, usp_headline_span_ns(headline), "", out);
    /* The kernel's count is of the whole recording. Samples with unknown periods weigh 1 each. */
    cpu_ns = headline->is_filtered ? 0 : cpu_ns;
    bool has_time =
        event->is_time && usp_add_weights(event->running, event->waiting) > event->count;
    if (has_time && event->is_cpu_time)
        cpu_ns = usp_add_weights(event->running, cpu_ns - USP_MIN(sampled_cpu_ns, cpu_ns));
    else if (has_time && event->waiting)
        cpu_ns = cpu_ns ?: event->running;
    print_time(&separator, cpu_ns, " of CPU time", out);
    print_time(&separator, has_time ? event->waiting : 0, " of waiting", out);
    /* In a program that hardly runs, the hottest function is chance. */
    if (has_time && event->waiting &&
        event->running < usp_headline_span_ns(headline) / LEAST_RUNNING_SHARE)
        fputs("; 'report --view waits' shows where", out);
    else if (shlenu(event->functions))
        print_hottest(event, *separator ? "; " : "", out);
    else if (!*separator)
        return false;
    if (arrlenu(headline->events) > 1) {
        fputs(", by ", out);
        usp_print_text(*event->name ? event->name : "the unnamed event", out);
    }
    fputc('\n', out);
    return true;
}
