/* --view lines: the source lines with the largest self shares, and with the largest total shares.
 */
#include "export/function_titles.h"
#include "export/view.h"
#include "profile/escape.h"
#include "profile/placeholders.h"

#include <inttypes.h>

enum {
    WIDEST_SOURCE = 40 /* a longer one pushes its function aside */
};

struct amount {
    uint64_t count;
    uint64_t weight;
};

/* A line of a function. Code that has no lines has one row for each function. */
struct row {
    struct usp_line line;
    usp_id module_path; /* only if there is no file */
    struct amount self;
    struct amount total;
    uint32_t open_count; /* how often the stack at hand has it, so that recursion counts once */
};

struct node {
    struct amount total;
    usp_id first_child;
    usp_id next_sibling;
};

struct table {
    struct usp_profile *profile;
    struct row *rows;
    struct usp_intern_set row_set;
    uint32_t *first_places; /* by location: 1 + its first index in `places`, or 0 */
    uint32_t *places;       /* the rows of each location's lines, innermost first */
};

static void add(struct amount *sum, struct amount part)
{
    sum->count += part.count;
    sum->weight = usp_add_weights(sum->weight, part.weight);
}

static void add_places(struct table *table, const struct usp_location *location)
{
    struct usp_profile *profile = table->profile;
    for (uint32_t i = 0; i < USP_MAX(location->line_count, 1); i++) {
        struct row row = {0};
        if (location->line_count)
            row.line = profile->lines[location->first_line + i];
        row.line.function = row.line.function ?: usp_name_by_address(profile, location);
        if (!row.line.file && !usp_location_is_of_runtime(location))
            row.module_path = profile->modules[location->module].path;
        uint32_t id =
            USP_INTERN(&table->row_set, table->rows, row, USP_END_OF(struct row, module_path));
        arrput(table->places, id);
    }
}

/* Returns the rows of the node's frame, and sets their number. */
static const uint32_t *places_of(struct table *table, usp_id node, uint32_t *count)
{
    const struct usp_profile *profile = table->profile;
    usp_id id = profile->frames[profile->nodes[node].frame].location;
    if (!table->places || !table->first_places[id]) {
        table->first_places[id] = (uint32_t)arrlenu(table->places) + 1;
        add_places(table, &profile->locations[id]);
    }
    *count = USP_MAX(profile->locations[id].line_count, 1);
    return &table->places[table->first_places[id] - 1];
}

/* `total` is that of a node that is entered, or NULL when it is left. */
static void pass(struct table *table, usp_id node, const struct amount *total)
{
    uint32_t count;
    const uint32_t *places = places_of(table, node, &count);
    for (uint32_t i = 0; i < count; i++) {
        struct row *row = &table->rows[places[i]];
        if (!total)
            row->open_count--;
        else if (!row->open_count++)
            add(&row->total, *total);
    }
}

static void count_lines(struct table *table)
{
    const struct usp_profile *profile = table->profile;
    USP_AUTO_FREE struct node *nodes = usp_zalloc(arrlenu(profile->nodes), sizeof *nodes);
    USP_EACH (trace, profile->traces) {
        if (!trace->count || !trace->stack)
            continue;
        struct amount amount = {trace->count, trace->weight};
        uint32_t count;
        uint32_t innermost = *places_of(table, trace->stack, &count);
        add(&table->rows[innermost].self, amount);
        add(&nodes[trace->stack].total, amount);
    }
    for (usp_id id = (usp_id)arrlenu(profile->nodes); id-- > 1;) {
        struct node *caller = &nodes[profile->nodes[id].caller];
        if (!nodes[id].total.count)
            continue;
        add(&caller->total, nodes[id].total);
        nodes[id].next_sibling = caller->first_child;
        caller->first_child = id;
    }
    for (usp_id id = nodes->first_child; id;) {
        pass(table, id, &nodes[id].total);
        usp_id next = nodes[id].first_child;
        for (; id && !next; id = profile->nodes[id].caller) {
            pass(table, id, NULL);
            next = nodes[id].next_sibling;
        }
        id = next;
    }
}

static int by_total(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return USP_ORDER(b->total.weight, a->total.weight)
               ?: USP_ORDER(b->self.weight, a->self.weight)
               ?: memcmp(a, b, USP_END_OF(struct row, module_path));
}

static int by_self(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return USP_ORDER(b->self.weight, a->self.weight) ?: by_total(left, right);
}

/* From malloc. */
static char *source_of(const struct usp_profile *profile, const struct row *row,
                       struct usp_path_use *paths)
{
    USP_AUTO_FREE char *path =
        usp_printable(usp_short_path(paths, profile->strings[row->line.file ?: row->module_path]));
    if (row->line.file && row->line.line)
        return usp_format("%s:%" PRIu32, path, row->line.line);
    return usp_format("%s%s(no line)", path, *path ? " " : "");
}

static void print_ranking(const struct table *table, bool ranks_self, struct usp_path_use *paths,
                          const struct usp_view_event *event,
                          const struct usp_view_options *options, FILE *out)
{
    USP_SORT(table->rows, ranks_self ? by_self : by_total);
    char **sources = NULL;
    size_t rest = 0;
    size_t width = strlen("source");
    USP_EACH (row, table->rows) {
        struct amount amount = ranks_self ? row->self : row->total;
        if (amount.count && usp_view_shows(event, options, arrlenu(sources), amount.weight)) {
            arrput(sources, source_of(table->profile, row, paths));
            width = USP_MAX(width, USP_MIN(strlen(arrlast(sources)), WIDEST_SOURCE));
        } else {
            rest += amount.count > 0;
        }
    }
    fprintf(out, "Top lines by %s share\n   self   total", ranks_self ? "self" : "total");
    usp_view_print_amount_heading(event, out);
    fprintf(out, "  %-*s  function\n", (int)width, "source");
    USP_EACH (source, sources) {
        const struct row *row = &table->rows[source - sources];
        struct amount amount = ranks_self ? row->self : row->total;
        fprintf(out, "%6.1f%% %6.1f%%", usp_view_percent(event, row->self.weight),
                usp_view_percent(event, row->total.weight));
        usp_view_print_amount(event, amount.count, amount.weight, out);
        fprintf(out, "  %-*s  ", (int)width, *source);
        usp_print_text(table->profile->strings[row->line.function], out);
        fputc('\n', out);
        free(*source);
    }
    usp_view_print_rest(rest, "line", out);
    arrfree(sources);
}

void usp_view_lines(struct usp_profile *profile, const struct usp_view_event *event,
                    const struct usp_view_options *options, FILE *out)
{
    USP_AUTO_FREE uint32_t *first_places =
        usp_zalloc(arrlenu(profile->locations) + 1, sizeof *first_places);
    struct table table = {.profile = profile, .first_places = first_places};
    count_lines(&table);
    struct usp_path_use *paths = NULL;
    USP_EACH (row, table.rows)
        usp_note_path(&paths, profile->strings[row->line.file ?: row->module_path]);
    print_ranking(&table, true, paths, event, options, out);
    fputc('\n', out);
    print_ranking(&table, false, paths, event, options, out);
    shfree(paths);
    arrfree(table.rows);
    arrfree(table.places);
    usp_intern_deinit(&table.row_set);
}
