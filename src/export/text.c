/* The top functions by their share of the periods, self and total, for each event. */
#include "export/export.h"
#include "export/ranking.h"
#include "profile/escape.h"
#include "profile/losses.h"

#include <inttypes.h>

enum {
    ROWS = 25,
    MODULE_WIDTH = 22
};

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

static void print_ranking(struct usp_score *scores, bool ranks_self, const struct usp_call *top,
                          FILE *out)
{
    double whole = (double)top->total_weight;
    usp_rank_scores(scores, ranks_self);
    fprintf(out, "Top functions by %s share\n%7s %7s %8s  %-*s  %s\n",
            ranks_self ? "self" : "total", "self", "total", top->is_off_cpu ? "blocked" : "samples",
            MODULE_WIDTH, "module", "function");
    for (size_t i = 0; i < USP_MIN(arrlenu(scores), ROWS); i++) {
        const struct usp_score *score = &scores[i];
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
    struct usp_score *scores = usp_score_functions(tree, top);
    print_ranking(scores, true, &tree->calls[top], out);
    fputc('\n', out);
    print_ranking(scores, false, &tree->calls[top], out);
    arrfree(scores);
}

void usp_write_text(struct usp_profile *profile, FILE *out)
{
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "Note: ");
    if (*losses)
        fprintf(out, "%s\n", losses);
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
        fprintf(out, ": %s %s%s\n\n", amount, top->is_off_cpu ? "blocked" : "sample",
                top->is_off_cpu ? "" : usp_plural(top->total));
        print_rankings(&tree, call, out);
    }
    if (!event_count && profile->sample_count)
        print_rankings(&tree, 0, out);
    usp_call_tree_deinit(&tree);
}
