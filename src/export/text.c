/* The top functions by their share of the periods, self and total, for each event. */
#include "export/call_tree.h"
#include "export/escape.h"
#include "export/export.h"

#include <inttypes.h>

enum {
    ROWS = 25,
    MODULE_WIDTH = 22
};

struct score {
    const struct usp_label *label;
    uint64_t self; /* weights */
    uint64_t total;
    uint64_t self_samples;
    uint64_t total_samples;
    uint32_t last_leaf; /* so that recursion counts once */
};

static int by_total(const void *left, const void *right)
{
    const struct score *a = left;
    const struct score *b = right;
    if (a->total != b->total)
        return USP_ORDER(b->total, a->total);
    return a->self != b->self ? USP_ORDER(b->self, a->self) : USP_ORDER(a->label, b->label);
}

static int by_self(const void *left, const void *right)
{
    const struct score *a = left;
    const struct score *b = right;
    return a->self != b->self ? USP_ORDER(b->self, a->self) : by_total(left, right);
}

static void credit(struct score *score, const struct usp_call *leaf, bool is_self)
{
    if (is_self) {
        score->self = usp_add_weights(score->self, leaf->self_weight);
        score->self_samples += leaf->self;
    }
    score->total = usp_add_weights(score->total, leaf->self_weight);
    score->total_samples += leaf->self;
}

static bool lies_under(const struct usp_call_tree *tree, uint32_t call, uint32_t top)
{
    while (call > top)
        call = tree->calls[call].parent;
    return call == top;
}

/* Returns an stb_ds array, by label. */
static struct score *score_functions(const struct usp_call_tree *tree, uint32_t top)
{
    struct score *scores = NULL;
    USP_EACH (label, tree->labels)
        arrput(scores, (struct score){.label = label});
    for (uint32_t leaf = top + 1; scores && leaf < arrlenu(tree->calls); leaf++) {
        if (!tree->calls[leaf].self || !lies_under(tree, leaf, top))
            continue;
        for (uint32_t call = leaf; call != top; call = tree->calls[call].parent) {
            struct score *score = &scores[tree->calls[call].label];
            if (score->label->kind < USP_LABEL_NATIVE || score->last_leaf == leaf)
                continue;
            credit(score, &tree->calls[leaf], call == leaf);
            score->last_leaf = leaf;
        }
    }
    return scores;
}

/* To three digits, in the largest unit that leaves one before the point. From malloc. */
static char *time_text(uint64_t ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = (double)ns;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < USP_COUNT(units); unit++)
        value /= 1000;
    int decimals = unit ? (value < 99.95) + (value < 9.995) : 0;
    return usp_format("%.*f %s", decimals, value, units[unit]);
}

static char *amount_text(const struct usp_call *top, uint64_t samples, uint64_t weight)
{
    return top->is_off_cpu ? time_text(weight) : usp_format("%" PRIu64, samples);
}

static const char *amount_name(const struct usp_call *top)
{
    return top->is_off_cpu ? "blocked" : "samples";
}

static void print_ranking(struct score *scores, bool ranks_self, const struct usp_call *top,
                          FILE *out)
{
    double whole = (double)top->total_weight;
    USP_SORT(scores, ranks_self ? by_self : by_total);
    fprintf(out, "Top functions by %s share\n%7s %7s %8s  %-*s  %s\n",
            ranks_self ? "self" : "total", "self", "total", amount_name(top), MODULE_WIDTH,
            "module", "function");
    for (size_t i = 0; i < USP_MIN(arrlenu(scores), ROWS); i++) {
        const struct score *score = &scores[i];
        uint64_t samples = ranks_self ? score->self_samples : score->total_samples;
        if (!samples)
            break;
        USP_AUTO_FREE char *module = usp_printable(basename(score->label->module));
        USP_AUTO_FREE char *amount =
            amount_text(top, samples, ranks_self ? score->self : score->total);
        fprintf(out, "%6.1f%% %6.1f%% %8s  %-*s  ", 100.0 * (double)score->self / whole,
                100.0 * (double)score->total / whole, amount, MODULE_WIDTH, module);
        usp_print_text(score->label->name, out);
        fputc('\n', out);
    }
}

static void print_rankings(const struct usp_call_tree *tree, uint32_t top, FILE *out)
{
    struct score *scores = score_functions(tree, top);
    print_ranking(scores, true, &tree->calls[top], out);
    fputc('\n', out);
    print_ranking(scores, false, &tree->calls[top], out);
    arrfree(scores);
}

void usp_write_text(struct usp_profile *profile, FILE *out)
{
    usp_note_weighted_shares(profile);
    struct usp_call_tree tree;
    usp_call_tree_init(&tree, profile, USP_MERGE_BY_FUNCTION);
    size_t event_count = 0;
    for (uint32_t call = 0; call < arrlenu(tree.calls); call++) {
        const struct usp_label *label = &tree.labels[tree.calls[call].label];
        if (label->kind != USP_LABEL_EVENT)
            continue;
        fputs(event_count++ ? "\nEvent " : "Event ", out);
        usp_print_text(label->name, out);
        const struct usp_call *top = &tree.calls[call];
        USP_AUTO_FREE char *amount = amount_text(top, top->total, top->total_weight);
        fprintf(out, ": %s %s\n\n", amount, amount_name(top));
        print_rankings(&tree, call, out);
    }
    if (!event_count && profile->sample_count)
        print_rankings(&tree, 0, out);
    usp_call_tree_deinit(&tree);
}
