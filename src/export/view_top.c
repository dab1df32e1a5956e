/* --view top: the functions with the largest self shares, and with the largest total shares. */
#include "export/ranking.h"
#include "export/view.h"
#include "profile/escape.h"

enum {
    MODULE_WIDTH = 22
};

static void print_ranking(struct usp_score *scores, bool ranks_self,
                          const struct usp_view_event *event,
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
        fprintf(out, "  %-*s  ", MODULE_WIDTH, module);
        usp_print_text(score->info->name, out);
        fputc('\n', out);
    }
    usp_view_print_rest(rest, "function", out);
}

void usp_view_top(struct usp_profile *profile, const struct usp_view_event *event,
                  const struct usp_view_options *options, FILE *out)
{
    struct usp_call_tree tree;
    usp_call_tree_init(&tree, profile, USP_MERGE_BY_FUNCTION);
    struct usp_score *scores = usp_score_functions(&tree, 0);
    print_ranking(scores, true, event, options, out);
    fputc('\n', out);
    print_ranking(scores, false, event, options, out);
    arrfree(scores);
    usp_call_tree_deinit(&tree);
}
