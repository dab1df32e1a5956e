/* Writes the text report: each event's top functions, by self share and by total share. */
#include "export/export.h"
#include "export/ranking.h"
#include "profile/escape.h"
#include "profile/losses.h"

#include <inttypes.h>

enum {
    ROWS = 25,
    MODULE_WIDTH = 22,
    AMOUNT_WIDTH = 8,
    UNIT_COUNT = 4,
};

/* Formats three digits in the largest unit that leaves a digit before the point. From malloc. */
static char *scaled_text(uint64_t amount, const char *const units[UNIT_COUNT])
{
    double value = (double)amount;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < UNIT_COUNT; unit++)
        value /= 1000;
    int decimals = unit ? (value < 99.95) + (value < 9.995) : 0;
    return usp_format("%.*f %s", decimals, value, units[unit]);
}

/* `type` is NULL for samples that are counted. From malloc. */
static char *amount_text(const struct usp_value_type *type, uint64_t samples, uint64_t weight)
{
    if (type && usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return scaled_text(weight, (const char *[]){"ns", "us", "ms", "s"});
    if (type && usp_value_has_unit(type, USP_UNIT_BYTES))
        return scaled_text(weight, (const char *[]){"B", "kB", "MB", "GB"});
    return usp_format("%" PRIu64, type ? weight : samples);
}

static void print_ranking(struct usp_score *scores, bool ranks_self,
                          const struct usp_call_tree *tree, const struct usp_call *top, FILE *out)
{
    const struct usp_value_type *type = usp_measured_type(tree, top);
    const char *heading = type ? type->verb : "samples";
    int width = (int)USP_MAX(strlen(heading), AMOUNT_WIDTH);
    double whole = (double)top->total_weight;
    usp_rank_scores(scores, ranks_self);
    fprintf(out, "Top functions by %s share\n%7s %7s %*s  %-*s  %s\n",
            ranks_self ? "self" : "total", "self", "total", width, heading, MODULE_WIDTH, "module",
            "function");
    for (size_t i = 0; i < USP_MIN(arrlenu(scores), ROWS); i++) {
        const struct usp_score *score = &scores[i];
        uint64_t samples = ranks_self ? score->self_samples : score->total_samples;
        if (!samples)
            break;
        USP_AUTO_FREE char *module = usp_printable(basename(score->info->module));
        USP_AUTO_FREE char *amount =
            amount_text(type, samples, ranks_self ? score->self : score->total);
        fprintf(out, "%6.1f%% %6.1f%% %*s  %-*s  ", 100.0 * (double)score->self / whole,
                100.0 * (double)score->total / whole, width, amount, MODULE_WIDTH, module);
        usp_print_text(score->info->name, out);
        fputc('\n', out);
    }
}

static void print_rankings(const struct usp_call_tree *tree, uint32_t top, FILE *out)
{
    struct usp_score *scores = usp_score_functions(tree, top);
    print_ranking(scores, true, tree, &tree->calls[top], out);
    fputc('\n', out);
    print_ranking(scores, false, tree, &tree->calls[top], out);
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
        const struct usp_call_info *info = &tree.infos[tree.calls[call].info];
        if (info->kind != USP_CALL_EVENT)
            continue;
        fputs(event_count++ ? "\nEvent " : "Event ", out);
        usp_print_text(info->name, out);
        const struct usp_call *top = &tree.calls[call];
        const struct usp_value_type *type = usp_measured_type(&tree, top);
        USP_AUTO_FREE char *amount = amount_text(type, top->total, top->total_weight);
        fprintf(out, ": %s %s%s\n\n", amount, type ? type->verb : "sample",
                type ? "" : usp_plural(top->total));
        print_rankings(&tree, call, out);
    }
    if (!event_count && profile->sample_count)
        print_rankings(&tree, 0, out);
    usp_call_tree_deinit(&tree);
}
