/* --view threads: each thread's share and, where there are waits, its time in each kind. */
#include "export/view.h"
#include "profile/amount.h"
#include "profile/escape.h"
#include "profile/waits.h"

#include <inttypes.h>

enum {
    KIND_WIDTH = 10,
    ID_WIDTH = 8,
};

struct row {
    int32_t pid; /* these three tell rows apart */
    int32_t tid;
    usp_id shared_name;
    usp_id comm;
    uint32_t thread_count;
    uint64_t count;
    uint64_t weight;
    uint64_t by_kind[USP_WAIT_KIND_COUNT];
};

struct member {
    uint32_t row;
    int32_t pid;
    int32_t tid;
};

/* Running, then queued for a CPU, and "other" last. */
static const enum usp_wait_kind columns[] = {
    USP_WAIT_NONE, USP_WAIT_CPU,   USP_WAIT_LOCK,  USP_WAIT_DISK,       USP_WAIT_NETWORK,
    USP_WAIT_PIPE, USP_WAIT_SLEEP, USP_WAIT_CHILD, USP_WAIT_PAGE_FAULT, USP_WAIT_OTHER};
_Static_assert(USP_COUNT(columns) == USP_WAIT_KIND_COUNT, "each kind has a column");

/* Returns an stb_ds array. */
static struct row *rows_of(const struct usp_profile *profile, bool merges)
{
    struct row *rows = NULL;
    arrsetcap(rows, 1);
    struct member *members = NULL;
    struct usp_intern_set row_set = {0};
    struct usp_intern_set member_set = {0};
    USP_EACH (trace, profile->traces) {
        if (!trace->count)
            continue;
        struct row key = merges ? (struct row){.shared_name = trace->comm}
                                : (struct row){.pid = trace->pid, .tid = trace->tid};
        struct member member = {
            USP_INTERN(&row_set, rows, key, USP_END_OF(struct row, shared_name)), trace->pid,
            trace->tid};
        USP_INTERN(&member_set, members, member, sizeof member);
        struct row *row = &rows[member.row];
        row->comm = trace->comm ?: row->comm; /* a thread starts with its parent's name */
        row->count += trace->count;
        row->weight = usp_add_weights(row->weight, trace->weight);
        uint64_t *part = &row->by_kind[usp_wait_kind_of(profile, trace)];
        *part = usp_add_weights(*part, trace->weight);
    }
    USP_EACH (member, members) {
        struct row *row = &rows[member->row];
        row->pid = !row->thread_count++ || row->pid == member->pid ? member->pid : 0;
        row->tid = member->tid;
    }
    arrfree(members);
    usp_intern_deinit(&row_set);
    usp_intern_deinit(&member_set);
    return rows;
}

/* By the wall clock most threads last equally long, so those that run most come first. */
static int busiest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return USP_ORDER(b->by_kind[USP_WAIT_NONE], a->by_kind[USP_WAIT_NONE])
               ?: USP_ORDER(b->weight, a->weight)
               ?: USP_ORDER(a->tid, b->tid)
               ?: USP_ORDER(a->comm, b->comm);
}

static const char *heading_of(enum usp_wait_kind kind)
{
    return kind == USP_WAIT_NONE  ? "running"
           : kind == USP_WAIT_CPU ? "cpu-queue"
                                  : usp_wait_kind_name(kind);
}

static void print_id(int32_t id, FILE *out)
{
    if (id > 0)
        fprintf(out, " %*" PRId32, ID_WIDTH, id);
    else
        fprintf(out, " %*s", ID_WIDTH, "-");
}

static void print_row(const struct usp_profile *profile, const struct row *row, uint64_t kinds,
                      const struct usp_view_event *event, FILE *out)
{
    fprintf(out, "%6.1f%%", usp_view_percent(event, row->weight));
    usp_view_print_amount(event, row->count, row->weight, out);
    for (size_t i = 0; i < USP_COUNT(columns); i++) {
        uint64_t weight = row->by_kind[columns[i]];
        if (kinds & USP_BIT(columns[i]))
            fprintf(out, " %*s", KIND_WIDTH,
                    weight ? usp_amount_of(event->type, weight).text : "-");
    }
    print_id(row->pid, out);
    print_id(row->thread_count == 1 ? row->tid : 0, out);
    fputs("  ", out);
    usp_print_text(row->comm ? profile->strings[row->comm] : "[unknown]", out);
    if (row->thread_count > 1)
        fprintf(out, " (%" PRIu32 " threads)", row->thread_count);
    fputc('\n', out);
}

/* Returns the set of kinds that get a column. One kind alone needs none, unless it says something.
 */
static uint64_t kinds_in(const struct row *rows)
{
    uint64_t kinds = 0;
    USP_EACH (row, rows)
        for (unsigned kind = 0; kind < USP_WAIT_KIND_COUNT; kind++)
            kinds |= row->by_kind[kind] ? USP_BIT(kind) : 0;
    return kinds == USP_BIT(USP_WAIT_NONE) || kinds == USP_BIT(USP_WAIT_OTHER) ? 0 : kinds;
}

void usp_view_threads(struct usp_profile *profile, const struct usp_view_event *event,
                      const struct usp_view_options *options, FILE *out)
{
    struct row *rows = rows_of(profile, options->merges_threads);
    USP_SORT(rows, busiest_first);
    uint64_t kinds = kinds_in(rows);
    fputs("Threads\n  share", out);
    usp_view_print_amount_heading(event, out);
    for (size_t i = 0; i < USP_COUNT(columns); i++)
        if (kinds & USP_BIT(columns[i]))
            fprintf(out, " %*s", KIND_WIDTH, heading_of(columns[i]));
    fprintf(out, " %*s %*s  thread\n", ID_WIDTH, "pid", ID_WIDTH, "tid");
    size_t shown = 0;
    USP_EACH (row, rows) {
        if (usp_view_shows(event, options, shown, row->weight)) {
            print_row(profile, row, kinds, event, out);
            shown++;
        }
    }
    usp_view_print_rest(arrlenu(rows) - shown, "thread", out);
    arrfree(rows);
}
