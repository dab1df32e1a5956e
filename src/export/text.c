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

static void print_ranking(struct score *scores, bool ranks_self, uint64_t whole, FILE *out)
{
    USP_SORT(scores, ranks_self ? by_self : by_total);
    fprintf(out, "Top functions by %s share\n%7s %7s %8s  %-*s  %s\n",
            ranks_self ? "self" : "total", "self", "total", "samples", MODULE_WIDTH, "module",
            "function");
    for (size_t i = 0; i < USP_MIN(arrlenu(scores), ROWS); i++) {
        const struct score *score = &scores[i];
        uint64_t samples = ranks_self ? score->self_samples : score->total_samples;
        if (!samples)
            break;
        USP_AUTO_FREE char *module = usp_printable(basename(score->label->module));
        fprintf(out, "%6.1f%% %6.1f%% %8" PRIu64 "  %-*s  ",
                100.0 * (double)score->self / (double)whole,
                100.0 * (double)score->total / (double)whole, samples, MODULE_WIDTH, module);
        usp_print_text(score->label->name, out);
        fputc('\n', out);
    }
}

static void print_rankings(const struct usp_call_tree *tree, uint32_t top, FILE *out)
{
    struct score *scores = score_functions(tree, top);
    print_ranking(scores, true, tree->calls[top].total_weight, out);
    fputc('\n', out);
    print_ranking(scores, false, tree->calls[top].total_weight, out);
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
        fprintf(out, ": %" PRIu64 " samples\n\n", tree.calls[call].total);
        print_rankings(&tree, call, out);
    }
    if (!event_count && profile->sample_count)
        print_rankings(&tree, 0, out);
    usp_call_tree_deinit(&tree);
}
