/* --view waits: where the application waits, for what, and who ends each wait. */
#include "export/view.h"
#include "profile/amount.h"
#include "profile/escape.h"
#include "profile/placeholders.h"
#include "profile/waits.h"

enum {
    MOST_DETAILS = 3,
    LEAST_DETAIL_PERCENT = 10,
    MOST_FRAMES_TO_CALLER = 64,
    DETAIL_INDENT = 29,
};

/* The waits of one kind at one line. */
struct row {
    struct usp_line line;
    uint32_t kind;
    uint32_t is_idle; /* the last field of its identity */
    uint64_t weight;
    usp_id *traces; /* stb_ds array */
};

/* A part of a row: a thread's name, a caller or a waker. */
struct detail {
    struct usp_line line;
    usp_id comm;
    int32_t pid; /* of a waker that has no stack, or 0 */
    uint32_t is_unfinished;
    uint64_t weight;
};

struct waits {
    struct usp_profile *profile;
    struct usp_wait_site *sites;
    struct row *rows;
    uint64_t by_kind[USP_WAIT_KIND_COUNT]; /* without the idle waits */
    uint64_t idle;
    FILE *out;
};

/* Returns false if the trace has no such detail. */
typedef bool detail_finder(const struct waits *waits, usp_id trace, struct detail *detail);

static int compare_rows(const void *a, const void *b)
{
    const struct row *x = a;
    const struct row *y = b;
    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : (x->traces[0] > y->traces[0]) - (x->traces[0] < y->traces[0]);
}

static int compare_details(const void *a, const void *b)
{
    const struct detail *x = a;
    const struct detail *y = b;
    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight)
                                  : memcmp(x, y, offsetof(struct detail, weight));
}

static void make_rows(struct waits *waits)
{
    struct usp_intern_set set = {0};
    USP_EACH (trace, waits->profile->traces) {
        usp_id id = (usp_id)(trace - waits->profile->traces);
        const struct usp_wait_site *site = &waits->sites[id];
        uint64_t *sum = site->is_idle ? &waits->idle : &waits->by_kind[site->kind];
        *sum = usp_add_weights(*sum, trace->weight);
        if (!trace->count || !site->kind)
            continue;
        struct row row = {.line = site->line, .kind = site->kind, .is_idle = site->is_idle};
        /* A thread is preempted anywhere, so those waits share a row. */
        if (site->kind == USP_WAIT_CPU)
            row.line = (struct usp_line){0};
        uint32_t index = USP_INTERN(&set, waits->rows, row, USP_END_OF(struct row, is_idle));
        waits->rows[index].weight = usp_add_weights(waits->rows[index].weight, trace->weight);
        arrput(waits->rows[index].traces, id);
    }
    usp_intern_deinit(&set);
    if (waits->rows)
        qsort(waits->rows, arrlenu(waits->rows), sizeof *waits->rows, compare_rows);
}

/* Returns the row's details, the largest first, as an stb_ds array. */
static struct detail *details_of(const struct waits *waits, const struct row *row,
                                 detail_finder *find)
{
    struct detail *details = NULL;
    struct usp_intern_set set = {0};
    USP_EACH (id, row->traces) {
        struct detail detail = {0};
        if (!find(waits, *id, &detail))
            continue;
        uint32_t index = USP_INTERN(&set, details, detail, offsetof(struct detail, weight));
        details[index].weight =
            usp_add_weights(details[index].weight, waits->profile->traces[*id].weight);
    }
    usp_intern_deinit(&set);
    if (details)
        qsort(details, arrlenu(details), sizeof *details, compare_details);
    return details;
}

static bool find_thread_name(const struct waits *waits, usp_id trace, struct detail *detail)
{
    detail->comm = waits->profile->traces[trace].comm;
    return detail->comm;
}

static bool find_waker(const struct waits *waits, usp_id trace, struct detail *detail)
{
    const struct usp_trace *waker = usp_trace_waker(waits->profile, &waits->profile->traces[trace]);
    detail->is_unfinished = !waker && waits->profile->traces[trace].is_unfinished;
    if (!waker) {
        /* pprof keeps only a waker's name. */
        const char *name =
            usp_label_value(waits->profile, waits->profile->traces[trace].labels, "waker");
        detail->comm = name ? usp_profile_string(waits->profile, name) : 0;
        return detail->is_unfinished || name;
    }
    const struct usp_wait_site *site = &waits->sites[waker - waits->profile->traces];
    if (site->author > USP_AUTHOR_KERNEL)
        detail->line = site->line;
    /* The threads of a pool differ in name, and not in what they do. */
    detail->comm = site->author >= USP_AUTHOR_LIBRARY ? 0 : waker->comm;
    detail->pid = waker->stack ? 0 : waker->pid;
    return true;
}

static bool find_function(const struct waits *waits, usp_id trace, struct detail *detail)
{
    const struct usp_wait_site *site = &waits->sites[trace];
    detail->line = (struct usp_line){site->line.function, site->line.file, 0};
    return site->author >= USP_AUTHOR_LIBRARY;
}

/* The next function outwards that is not of a runtime or the system. */
static bool find_caller(const struct waits *waits, usp_id trace, struct detail *detail)
{
    struct usp_profile *profile = waits->profile;
    const struct usp_wait_site *site = &waits->sites[trace];
    uint32_t depth = site->depth + 1;
    usp_id node = site->author >= USP_AUTHOR_LIBRARY ? site->node : 0;
    for (size_t i = 0; node && i < MOST_FRAMES_TO_CALLER; i++, depth = 0) {
        const struct usp_location *location =
            &profile->locations[profile->frames[profile->nodes[node].frame].location];
        for (; depth < USP_MAX(location->line_count, 1); depth++) {
            struct usp_line line = {0};
            if (location->line_count)
                line = profile->lines[location->first_line + depth];
            if (usp_author_of(profile, location, &line) < USP_AUTHOR_LIBRARY)
                continue;
            detail->line = line;
            detail->line.function = line.function ?: usp_name_by_address(profile, location);
            return true;
        }
        node = profile->nodes[node].caller;
    }
    return false;
}

static void print_place(const struct waits *waits, struct usp_line line)
{
    const char **strings = waits->profile->strings;
    usp_print_text(line.function ? strings[line.function] : "[no stack]", waits->out);
    if (!line.file)
        return;
    fputs(" (", waits->out);
    usp_print_text(basename(strings[line.file]), waits->out);
    if (line.line)
        fprintf(waits->out, ":%u", line.line);
    fputc(')', waits->out);
}

static void print_detail(const struct waits *waits, const struct detail *detail,
                         const char *heading)
{
    if (detail->is_unfinished) {
        fputs("never woken", waits->out);
        return;
    }
    fprintf(waits->out, "%s ", heading);
    usp_print_text(waits->profile->strings[detail->comm], waits->out);
    if (detail->line.function) {
        fputs(detail->comm ? " in " : "", waits->out);
        print_place(waits, detail->line);
    } else if (!detail->comm) {
        fputs("a thread with no name", waits->out);
    }
    if (detail->pid > 0)
        fprintf(waits->out, " (process %d)", detail->pid);
}

static void print_details(const struct waits *waits, const struct row *row, const char *heading,
                          detail_finder *find)
{
    struct detail *details = details_of(waits, row, find);
    for (size_t i = 0; i < USP_MIN(arrlenu(details), MOST_DETAILS); i++) {
        double percent = 100.0 * (double)details[i].weight / (double)USP_MAX(row->weight, 1);
        /* The end of a recording cuts off one wait of any loop, and that is no deadlock. */
        if ((i > 0 || details[i].is_unfinished) && percent < LEAST_DETAIL_PERCENT)
            break;
        fprintf(waits->out, "%*s  ", DETAIL_INDENT, "");
        print_detail(waits, &details[i], heading);
        if (percent < 99.5)
            fprintf(waits->out, ", %s%.0f%%", percent < 1 ? "under " : "", USP_MAX(percent, 1));
        fputc('\n', waits->out);
    }
    arrfree(details);
}

static void print_threads(const struct waits *waits, const struct row *row)
{
    struct {
        int32_t key;
        bool value;
    } *tids = NULL;
    USP_EACH (id, row->traces)
        hmput(tids, waits->profile->traces[*id].tid, true);
    struct detail *names = details_of(waits, row, find_thread_name);
    if (hmlenu(tids) > 1)
        fprintf(waits->out, ", in %zu threads%s", (size_t)hmlenu(tids),
                arrlenu(names) > 1 ? " such as "
                : names            ? " named "
                                   : "");
    else if (names)
        fputs(", in thread ", waits->out);
    usp_print_text(waits->profile->strings[names ? names->comm : 0], waits->out);
    fputc('\n', waits->out);
    arrfree(names);
    hmfree(tids);
}

/* If next to nothing else went on, the waits that look idle may be a deadlock. */
static bool is_standstill(const struct waits *waits)
{
    const double least_busy_share = 0.05;
    double busy = 0;
    for (size_t kind = 0; kind < USP_WAIT_KIND_COUNT; kind++)
        busy += (double)waits->by_kind[kind];
    struct usp_range times = waits->profile->times;
    return !waits->profile->filters && busy < least_busy_share * (double)(times.end - times.start);
}

/* Shares are of `whole`. */
static void print_table(const struct waits *waits, bool is_idle, struct usp_view_event whole,
                        const struct usp_view_options *options)
{
    fprintf(waits->out, "%7s %9s  %-10s where\n", "share", "time", "kind");
    size_t count = 0;
    size_t rest = 0;
    USP_EACH (row, waits->rows) {
        if (row->is_idle != is_idle)
            continue;
        if (!usp_view_shows(&whole, options, count++, row->weight)) {
            rest++;
            continue;
        }
        fprintf(waits->out, "%6.1f%% %9s  %-10s ", usp_view_percent(&whole, row->weight),
                usp_amount_of(whole.type, row->weight).text, usp_wait_kind_name(row->kind));
        if (row->kind == USP_WAIT_CPU)
            fputs("queued for a CPU", waits->out);
        else
            print_place(waits, row->line);
        print_threads(waits, row);
        if (row->kind == USP_WAIT_CPU) {
            print_details(waits, row, "in", find_function);
        } else if (!is_idle || is_standstill(waits)) {
            print_details(waits, row, "called by", find_caller);
            print_details(waits, row, "woken by", find_waker);
        }
    }
    usp_view_print_rest(rest, "wait", waits->out);
}

static void print_kinds(const struct waits *waits, const struct usp_view_event *busy)
{
    fprintf(waits->out, "Time of all threads%s: %s\n", waits->idle ? ", without idle waits" : "",
            usp_amount_of(busy->type, busy->weight).text);
    struct detail kinds[USP_WAIT_KIND_COUNT];
    for (uint32_t kind = 0; kind < USP_WAIT_KIND_COUNT; kind++)
        kinds[kind] = (struct detail){.comm = kind, .weight = waits->by_kind[kind]};
    qsort(kinds, USP_COUNT(kinds), sizeof *kinds, compare_details);
    for (size_t i = 0; i < USP_COUNT(kinds) && kinds[i].weight; i++)
        fprintf(waits->out, "%6.1f%% %9s  %s%s\n", usp_view_percent(busy, kinds[i].weight),
                usp_amount_of(busy->type, kinds[i].weight).text,
                usp_wait_kind_name(kinds[i].comm) ?: "running",
                kinds[i].comm == USP_WAIT_CPU ? " (ready, but queued)" : "");
}

void usp_view_waits(struct usp_profile *profile, const struct usp_view_event *event,
                    const struct usp_view_options *options, FILE *out)
{
    USP_AUTO_FREE struct usp_wait_site *sites = usp_wait_sites(profile);
    struct waits waits = {.profile = profile, .sites = sites, .out = out};
    make_rows(&waits);
    struct usp_view_event busy = {event->type, 0,
                                  event->weight - USP_MIN(waits.idle, event->weight)};
    if (!waits.rows)
        fputs("No sample is marked as a wait. 'unspool record --mode wall' records waits.\n", out);
    if (waits.idle && is_standstill(&waits))
        fputs(
            "All threads waited for nearly all of the time: the program is at rest, or stuck.\n\n",
            out);
    if (waits.rows && busy.weight)
        print_kinds(&waits, &busy);
    if (busy.weight > waits.by_kind[USP_WAIT_NONE]) {
        fputs("\nWaits, by the application's own frame\n", out);
        print_table(&waits, false, busy, options);
    }
    if (waits.idle) {
        fprintf(out, "%sIdle, waiting for work: %s\n", busy.weight ? "\n" : "",
                usp_amount_of(event->type, waits.idle).text);
        print_table(&waits, true, (struct usp_view_event){event->type, 0, waits.idle}, options);
    }
    USP_EACH (row, waits.rows)
        arrfree(row->traces);
    arrfree(waits.rows);
}
