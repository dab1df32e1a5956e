/* --view top: the functions with the largest self shares, and with the largest total shares. */
#include "export/function_titles.h"
#include "export/ranking.h"
#include "export/view.h"
#include "profile/escape.h"
#include "profile/waits.h"

enum {
    MODULE_WIDTH = 22
};

static void print_ranking(const struct usp_call_tree *tree, char **titles, struct usp_score *scores,
                          bool ranks_self, const struct usp_view_event *event,
                          const struct usp_view_options *options, FILE *out)
{
    usp_rank_scores(scores, ranks_self);
    fprintf(out, "Top functions by %s share\n%7s %7s", ranks_self ? "self" : "total", "self",
            "total");
    usp_view_print_amount_heading(event, out);
    fprintf(out, "  %-*s  function\n", MODULE_WIDTH, "module");
    size_t rest = 0;
    USP_EACH (score, scores) {
        uint64_t count = ranks_self ? score->self_samples : score->total_samples;
        uint64_t weight = ranks_self ? score->self : score->total;
        if (!count || !usp_view_shows(event, options, (size_t)(score - scores), weight)) {
            rest += count > 0;
            continue;
        }
        fprintf(out, "%6.1f%% %6.1f%%", usp_view_percent(event, score->self),
                usp_view_percent(event, score->total));
        usp_view_print_amount(event, count, weight, out);
        USP_AUTO_FREE char *module = usp_printable(basename(score->info->module));
        fprintf(out, "  %-*s  %s\n", MODULE_WIDTH, module, titles[score->info - tree->infos]);
    }
    usp_view_print_rest(rest, "function", out);
}

static bool has_waits(const struct usp_profile *profile)
{
    USP_EACH (trace, profile->traces)
        if (trace->count && usp_label_value(profile, trace->labels, USP_LABEL_WAIT))
            return true;
    return false;
}

void usp_view_top(struct usp_profile *profile, const struct usp_view_event *event,
                  const struct usp_view_options *options, FILE *out)
{
    struct usp_call_tree tree;
    usp_call_tree_init_functions(&tree, profile);
    struct usp_score *scores = usp_score_functions(&tree, 0);
    char **titles = usp_function_titles(&tree);
    print_ranking(&tree, titles, scores, true, event, options, out);
    fputc('\n', out);
    print_ranking(&tree, titles, scores, false, event, options, out);
    if (has_waits(profile))
        fputs("\n'--view waits' ranks the waits by the application's own frames.\n", out);
    usp_function_titles_free(titles);
    arrfree(scores);
    usp_call_tree_deinit(&tree);
}
