/* The functions whose self and total shares changed most, in percentage points. */
#include "export/comparison.h"

#include "export/escape.h"
#include "profile/profile.h"

enum {
    ROWS = 15
};

#define LEAST_CHANGE 0.005 /* any less would be printed as 0.00 */

enum measure {
    SELF,
    TOTAL,
    MEASURE_COUNT
};

struct score {
    uint64_t weights[MEASURE_COUNT][USP_SIDE_COUNT];
    uint32_t last_leaf; /* so that recursion counts once */
};

struct row {
    const char *name;
    const char *fate;
    double before; /* percent */
    double after;
    double size; /* of the change, in the direction that is being listed */
};

static void score_side(const struct usp_call_tree *tree, enum usp_side side, struct score *scores)
{
    for (size_t i = 0; i < arrlenu(tree->labels); i++)
        scores[i].last_leaf = 0;
    for (uint32_t leaf = 1; leaf < arrlenu(tree->calls); leaf++) {
        uint64_t weight = tree->calls[leaf].self_weight;
        for (uint32_t call = leaf; weight && call; call = tree->calls[call].parent) {
            struct score *score = &scores[tree->calls[call].label];
            if (score->last_leaf == leaf)
                continue;
            score->last_leaf = leaf;
            for (int measure = call == leaf ? SELF : TOTAL; measure < MEASURE_COUNT; measure++)
                score->weights[measure][side] =
                    usp_add_weights(score->weights[measure][side], weight);
        }
    }
}

static const char *fate_of(const struct score *score)
{
    if (!score->weights[TOTAL][USP_BEFORE])
        return "new";
    return score->weights[TOTAL][USP_AFTER] ? "" : "gone";
}

static double percent_of(const struct usp_call_tree *tree, uint64_t weight)
{
    return 100.0 * (double)weight / (double)tree->calls[0].total_weight;
}

static int largest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->size != b->size ? USP_ORDER(b->size, a->size) : strcmp(a->name, b->name);
}

/* Returns an stb_ds array. */
static struct row *rank(const struct usp_comparison *comparison, const struct score *scores,
                        enum measure measure, bool grew)
{
    const struct usp_call_tree *trees = comparison->trees;
    struct row *rows = NULL;
    USP_EACH (label, trees->labels) {
        const struct score *score = &scores[label - trees->labels];
        struct row row = {
            .name = label->name,
            .fate = fate_of(score),
            .before = percent_of(&trees[USP_BEFORE], score->weights[measure][USP_BEFORE]),
            .after = percent_of(&trees[USP_AFTER], score->weights[measure][USP_AFTER]),
        };
        row.size = grew ? row.after - row.before : row.before - row.after;
        if (label->kind >= USP_LABEL_NATIVE && row.size >= LEAST_CHANGE)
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
                row->after, row->fate);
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
    USP_AUTO_FREE struct score *scores =
        usp_zalloc(arrlenu(comparison->trees->labels), sizeof *scores);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        score_side(&comparison->trees[side], side, scores);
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
}
