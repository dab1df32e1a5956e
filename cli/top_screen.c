#include "top_screen.h"

#include "export/function_titles.h"
#include "export/outline.h"
#include "export/ranking.h"
#include "profile/escape.h"
#include "profile/losses.h"
#include "profile/summary.h"

#include <unistr.h>
#include <uniwidth.h>

enum {
    MODULE_WIDTH = 20,
    MOST_CALLER_ROWS = 500,
};

#define LEAST_CALLER_PERCENT 0.5

struct page {
    struct top_view *view;
    struct usp_call_tree tree;
    char **titles;
    unsigned room; /* the rows that are still free */
    FILE *out;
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

/* `style` is an SGR parameter, or NULL. */
static void put_line(struct page *page, const char *text, const char *style)
{
    unsigned columns = page->view->columns;
    if (!page->room)
        return;
    page->room--;
    if (columns && style)
        fprintf(page->out, "\033[%sm", style);
    put_cut(text, columns ? columns - 1 : UINT32_MAX, page->out);
    fputs(columns && style ? "\033[m" : "", page->out);
    fputs(columns ? "\033[K\n" : "\n", page->out);
}

static char *row_for(const struct page *page, const struct usp_score *score)
{
    char *text;
    size_t size;
    double whole = (double)page->tree.calls->total_weight;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    fprintf(out, "%6.1f%% %6.1f%%  ", 100.0 * (double)score->self / whole,
            100.0 * (double)score->total / whole);
    unsigned taken = put_cut(basename(score->info->module), MODULE_WIDTH, out);
    fprintf(out, "%*s  %s", (int)(MODULE_WIDTH - taken), "",
            page->titles[score->info - page->tree.infos]);
    fclose(out);
    return usp_allocated(text);
}

static void put_heading(struct page *page, const struct usp_profile *profile)
{
    const struct top_view *view = page->view;
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    USP_AUTO_FREE char *totals = usp_summary_totals(&summary);
    usp_summary_deinit(&summary);
    USP_AUTO_FREE char *title =
        usp_format("%s: %s", view->method, profile->strings[profile->title]);
    USP_AUTO_FREE char *window = usp_format("last %u s: %s", view->seconds, totals);
    put_line(page, title, NULL);
    put_line(page, window, NULL);
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "");
    losses[strcspn(losses, "\n")] = '\0';
    if (*losses)
        put_line(page, losses, NULL);
    put_line(page, view->keys ?: "", NULL);
}

static bool is_chosen(const struct top_choice *choice, const struct usp_call_info *info)
{
    return choice->name && info->frame_kind && !strcmp(choice->name, info->name) &&
           !strcmp(choice->module, info->module) && !strcmp(choice->file, info->file);
}

void top_view_deinit(struct top_view *view)
{
    free(view->choice.name);
    free(view->choice.module);
    free(view->choice.file);
}

static void choose(struct top_view *view, const struct usp_call_info *info)
{
    top_view_deinit(view);
    view->choice = (struct top_choice){usp_strdup(info->name), usp_strdup(info->module),
                                       usp_strdup(info->file)};
}

/* Returns the functions that have a row, in order. An stb_ds array. */
static struct usp_score *ranking_for(const struct page *page)
{
    struct usp_score *scores = usp_score_functions(&page->tree, 0);
    usp_rank_scores(scores, !page->view->ranks_total);
    size_t count = 0;
    while (count < arrlenu(scores) &&
           (page->view->ranks_total ? scores[count].total : scores[count].self))
        count++;
    arrsetlen(scores, count);
    return scores;
}

/* Carries out the view's move. Returns the chosen row, which is the first until another is chosen.
 */
static size_t move_choice(struct top_view *view, const struct usp_score *scores)
{
    int64_t count = arrlen(scores);
    int64_t row = 0;
    for (int64_t i = 0; i < count; i++)
        row = is_chosen(&view->choice, scores[i].info) ? i : row;
    row = USP_MAX(USP_MIN(row + view->move, count - 1), 0);
    if (count && (view->move || view->choice.name))
        choose(view, scores[row].info);
    return (size_t)row;
}

static void put_functions(struct page *page)
{
    struct top_view *view = page->view;
    struct usp_score *scores = ranking_for(page);
    size_t chosen = move_choice(view, scores);
    USP_AUTO_FREE char *columns =
        usp_format("%7s %7s  %-*s  function", view->ranks_total ? "self" : "SELF",
                   view->ranks_total ? "TOTAL" : "total", MODULE_WIDTH, "module");
    put_line(page, columns, "1");
    size_t first = view->keys ? USP_MIN(view->first_row, chosen) : 0;
    if (view->keys && page->room && chosen >= first + page->room)
        first = chosen + 1 - page->room;
    view->first_row = (unsigned)first;
    for (size_t i = first; i < arrlenu(scores) && page->room; i++) {
        USP_AUTO_FREE char *row = row_for(page, &scores[i]);
        put_line(page, row, view->keys && i == chosen ? "7" : NULL);
    }
    arrfree(scores);
}

static void put_callers_of(struct page *page, uint32_t info)
{
    struct top_view *view = page->view;
    struct usp_branch *branches =
        usp_callers_of(&page->tree, info, MOST_CALLER_ROWS, LEAST_CALLER_PERCENT);
    /* The page shows the nearest callers that fit. Moving down shows more of them. */
    view->first_row = (unsigned)USP_MAX((int64_t)view->first_row + view->move, 0);
    view->first_row = USP_MIN(view->first_row, MOST_CALLER_ROWS);
    struct usp_outline_options layout = {USP_MAX(page->room, 1) + view->first_row,
                                         LEAST_CALLER_PERCENT, .favours_near = true};
    struct usp_outline_row *rows = usp_outline(page->titles, branches, &layout);
    view->first_row = (unsigned)(arrlenu(rows) - USP_MIN(arrlenu(rows), page->room));
    for (size_t i = view->first_row; i < arrlenu(rows); i++) {
        double weight = 100 * (double)rows[i].branch->weight;
        USP_AUTO_FREE char *row =
            usp_format("%6.1f%% %6.1f%%  %s", weight / (double)branches->weight,
                       weight / (double)page->tree.calls->total_weight, rows[i].text);
        put_line(page, row, NULL);
    }
    usp_outline_free(rows);
    arrfree(branches);
}

static void put_callers(struct page *page)
{
    const struct top_choice *choice = &page->view->choice;
    USP_AUTO_FREE char *columns = usp_format("  share  of all  callers of %s", choice->name);
    put_line(page, columns, "1");
    USP_EACH (info, page->tree.infos)
        if (is_chosen(choice, info))
            return put_callers_of(page, (uint32_t)(info - page->tree.infos));
    put_line(page, "It has no samples in this time.", NULL);
}

void draw_top(struct usp_profile *profile, struct top_view *view, FILE *out)
{
    /* The last row stays empty, or the terminal would scroll. */
    struct page page = {.view = view, .room = view->rows - 1, .out = out};
    usp_call_tree_init_functions(&page.tree, profile);
    page.titles = usp_function_titles(&page.tree);
    if (view->shows_callers && !view->choice.name) {
        struct usp_score *scores = ranking_for(&page);
        if (arrlenu(scores))
            choose(view, scores->info);
        arrfree(scores);
    }
    view->shows_callers &= view->choice.name != NULL;
    fputs(view->columns ? "\033[H" : "", out);
    put_heading(&page, profile);
    if (view->shows_callers)
        put_callers(&page);
    else
        put_functions(&page);
    view->move = 0;
    fputs(view->columns ? "\033[J" : "\n", out);
    fflush(out);
    usp_function_titles_free(page.titles);
    usp_call_tree_deinit(&page.tree);
}
