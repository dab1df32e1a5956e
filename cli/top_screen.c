#include "top_screen.h"

#include "export/ranking.h"
#include "profile/escape.h"
#include "profile/losses.h"
#include "profile/summary.h"

#include <unistr.h>
#include <uniwidth.h>

enum {
    HEADING_ROWS = 4,
    MODULE_WIDTH = 20
};

/* Prints at most `most` columns of the text, and returns how many it printed. */
static unsigned put_cut(const char *text, unsigned most, FILE *out)
{
    USP_AUTO_FREE char *printable = usp_printable(text);
    const uint8_t *end = (const uint8_t *)printable;
    unsigned taken = 0;
    ucs4_t character;
    for (const uint8_t *next; (next = u8_next(&character, end)); end = next) {
        unsigned width = (unsigned)USP_MAX(uc_width(character, "UTF-8"), 0);
        if (taken + width > most)
            break;
        taken += width;
    }
    fwrite(printable, 1, (size_t)(end - (const uint8_t *)printable), out);
    return taken;
}

static void put_line(const struct top_view *view, const char *text, FILE *out)
{
    put_cut(text, view->columns ? view->columns - 1 : UINT32_MAX, out);
    fputs(view->columns ? "\033[K\n" : "\n", out);
}

static char *row_for(const struct usp_score *score, double whole)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    fprintf(out, "%6.1f%% %6.1f%%  ", 100.0 * (double)score->self / whole,
            100.0 * (double)score->total / whole);
    unsigned taken = put_cut(basename(score->info->module), MODULE_WIDTH, out);
    fprintf(out, "%*s  %s", (int)(MODULE_WIDTH - taken), "", score->info->name);
    fclose(out);
    return usp_allocated(text);
}

/* Returns the number of rows printed. */
static size_t put_heading(const struct usp_profile *profile, const struct top_view *view, FILE *out)
{
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    USP_AUTO_FREE char *totals = usp_summary_text(&summary);
    usp_summary_deinit(&summary);
    totals[strcspn(totals, "\n")] = '\0';
    USP_AUTO_FREE char *title =
        usp_format("%s: %s", view->method, profile->strings[profile->title]);
    USP_AUTO_FREE char *window = usp_format("last %u s: %s", view->seconds, totals);
    USP_AUTO_FREE char *columns =
        usp_format("%7s %7s  %-*s  function", view->ranks_total ? "self" : "SELF",
                   view->ranks_total ? "TOTAL" : "total", MODULE_WIDTH, "module");
    put_line(view, title, out);
    put_line(view, window, out);
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "");
    losses[strcspn(losses, "\n")] = '\0';
    if (*losses)
        put_line(view, losses, out);
    put_line(view, view->keys ?: "", out);
    fputs(view->columns ? "\033[1m" : "", out);
    put_line(view, columns, out);
    fputs(view->columns ? "\033[m" : "", out);
    return HEADING_ROWS + (*losses != '\0');
}

void draw_top(struct usp_profile *profile, const struct top_view *view, FILE *out)
{
    struct usp_call_tree tree;
    usp_call_tree_init(&tree, profile, USP_MERGE_BY_FUNCTION);
    struct usp_score *scores = usp_score_functions(&tree, 0);
    usp_rank_scores(scores, !view->ranks_total);
    fputs(view->columns ? "\033[H" : "", out);
    size_t heading_rows = put_heading(profile, view, out);
    /* The last row stays empty, or the terminal would scroll. */
    for (size_t i = 0; i < arrlenu(scores) && heading_rows + i + 1 < view->rows; i++) {
        if (!(view->ranks_total ? scores[i].total : scores[i].self))
            break;
        USP_AUTO_FREE char *row = row_for(&scores[i], (double)tree.calls->total_weight);
        put_line(view, row, out);
    }
    fputs(view->columns ? "\033[J" : "\n", out);
    fflush(out);
    arrfree(scores);
    usp_call_tree_deinit(&tree);
}
