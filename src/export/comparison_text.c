/* Lists the functions whose self and total shares changed most, in percentage points. */
#include "base/alloc.h"
#include "export/comparison.h"
#include "export/ranking.h"
#include "profile/escape.h"

#include <string.h>

enum {
    ROWS = 15
};

#define LEAST_CHANGE 0.005 /* any less would be printed as 0.00 */

enum measure {
    SELF,
    TOTAL
};

struct row {
    const char *name;
    const char *status;
    double before; /* percent */
    double after;
    double size; /* of the change, in the direction that is being listed */
};

static const char *status_of(const struct usp_score *before, const struct usp_score *after)
{
    if (!before->total)
        return "new";
    return after->total ? "" : "gone";
}

static double percent_of(const struct usp_call_tree *tree, const struct usp_score *score,
                         enum measure measure)
{
    uint64_t weight = measure == SELF ? score->self : score->total;
    return 100.0 * (double)weight / (double)tree->calls[0].total_weight;
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->size != b->size ? USP_ORDER(b->size, a->size) : strcmp(a->name, b->name);
}

/* Returns an stb_ds array. */
static struct row *rank(const struct usp_comparison *comparison,
                        struct usp_score *const scores[USP_SIDE_COUNT], enum measure measure,
                        bool grew)
{
    const struct usp_call_tree *trees = comparison->trees;
    struct row *rows = NULL;
    USP_EACH (info, trees->infos) {
        const struct usp_score *before = &scores[USP_BEFORE][info - trees->infos];
        const struct usp_score *after = &scores[USP_AFTER][info - trees->infos];
        struct row row = {
            .name = info->name,
            .status = status_of(before, after),
            .before = percent_of(&trees[USP_BEFORE], before, measure),
            .after = percent_of(&trees[USP_AFTER], after, measure),
        };
        row.size = grew ? row.after - row.before : row.before - row.after;
        if (row.size >= LEAST_CHANGE)
            arrput(rows, row);
    }
    USP_SORT(rows, largest_first);
    return rows;
}

static void print_rows(const struct row *rows, FILE *out)
{
    fprintf(out, "%8s %8s %8s %4s  %s\n", "change", "before", "after", "", "function");
    for (size_t i = 0; i < USP_MIN(arrlenu(rows), ROWS); i++) {
        const struct row *row = &rows[i];
        fprintf(out, "%+8.2f %7.2f%% %7.2f%% %4s  ", row->after - row->before, row->before,
                row->after, row->status);
        usp_print_text(row->name, out);
        fputc('\n', out);
    }
    if (arrlenu(rows) > ROWS)
        fprintf(out, "and %zu more\n", arrlenu(rows) - ROWS);
}

void usp_comparison_write_text(const struct usp_comparison *comparison, FILE *out)
{
    static const struct {
        const char *heading;
        enum measure measure;
        bool grew;
    } lists[] = {
        {"Grew in self share", SELF, true},
        {"Shrank in self share", SELF, false},
        {"Grew in total share", TOTAL, true},
        {"Shrank in total share", TOTAL, false},
    };
    struct usp_score *scores[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        scores[side] = usp_score_functions(&comparison->trees[side], 0);
    size_t printed = 0;
    for (size_t i = 0; i < USP_COUNT(lists); i++) {
        struct row *rows = rank(comparison, scores, lists[i].measure, lists[i].grew);
        if (rows) {
            fprintf(out, "%s%s\n", printed++ ? "\n" : "", lists[i].heading);
            print_rows(rows, out);
        }
        arrfree(rows);
    }
    if (!printed)
        fputs("No function's share changed.\n", out);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        arrfree(scores[side]);
}
