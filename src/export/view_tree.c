/* --view tree, callers and callees. */
#include "base/prefix.h"
#include "export/function_titles.h"
#include "export/outline.h"
#include "export/ranking.h"
#include "export/view.h"
#include "profile/clones.h"

enum {
    MOST_FUNCTIONS = 5, /* that get a tree each, when several match */
    MOST_OTHERS = 10,
};

struct page {
    const struct usp_view_event *event;
    const struct usp_view_options *options;
    struct usp_call_tree tree;
    char **titles;
    bool goes_out; /* to the callers */
    FILE *out;
};

static void print_tree(const struct page *page, uint32_t info)
{
    const struct usp_view_options *options = page->options;
    struct usp_branch *branches =
        page->goes_out ? usp_callers_of(&page->tree, info, options->rows, options->threshold)
                       : usp_callees_of(&page->tree, info);
    struct usp_outline_options layout = {options->rows, options->threshold, .hides_root = !info,
                                         .favours_near = info};
    struct usp_outline_row *rows = usp_outline(page->titles, branches, &layout);
    double whole = (double)branches->weight;
    fputs(page->goes_out ? "  total" : "  total    self", page->out);
    usp_view_print_amount_heading(page->event, page->out);
    fputs("  function\n", page->out);
    USP_EACH (row, rows) {
        fprintf(page->out, "%6.1f%%", 100 * (double)row->branch->weight / whole);
        if (!page->goes_out)
            fprintf(page->out, " %6.1f%%", 100 * (double)row->branch->self_weight / whole);
        usp_view_print_amount(page->event, row->branch->count, row->branch->weight, page->out);
        fprintf(page->out, "  %s\n", row->text);
    }
    if (arrlenu(rows) + layout.hides_root < arrlenu(branches))
        fputs("(more calls are left out; see --limit and --threshold)\n", page->out);
    usp_outline_free(rows);
    arrfree(branches);
}

/* Returns the functions whose names match, heaviest first. An stb_ds array. */
static struct usp_score *find_matches(const struct page *page)
{
    struct usp_score *scores = usp_score_functions(&page->tree, 0);
    struct usp_score *matches = NULL;
    const struct usp_patterns *patterns = page->options->functions;
    USP_EACH (score, scores) {
        const struct usp_call_info *info = score->info;
        if (score->total &&
            (usp_patterns_match(patterns, info->name) ||
             usp_patterns_match_title(patterns, info->name, info->file, info->module)))
            arrput(matches, *score);
    }
    arrfree(scores);
    usp_rank_scores(matches, false);
    return matches;
}

/* Whether the text is at this place in the name, with only parameters or a clone's suffix after it.
 */
static bool ends_name(const char *text, const struct usp_call_info *info, const char *place)
{
    if (!usp_starts_with(place, text))
        return false;
    const char *end = place + strlen(text);
    return strchr("(", *end) ||
           end == info->name + usp_whole_function_length(info->name, info->file);
}

static bool is_whole_name(const char *text, const struct usp_call_info *info)
{
    return ends_name(text, info, info->name) ||
           usp_is_title_of(text, info->name, info->file, info->module);
}

/* As `total` is of Cart::total(int), Cart.total and Cart#total, but not of a block in that. */
static bool is_last_part(const char *text, const struct usp_call_info *info)
{
    if (strstr(info->name, " in "))
        return false;
    for (const char *at = info->name; (at = strpbrk(at, ":.#"));)
        if (ends_name(text, info, ++at))
            return true;
    return false;
}

static bool mark(const char *text, bool (*fits)(const char *, const struct usp_call_info *),
                 const struct usp_score *matches, bool *is_meant)
{
    bool is_found = false;
    USP_EACH (match, matches)
        if (fits(text, match->info))
            is_meant[match - matches] = is_found = true;
    return is_found;
}

/* A text means the functions whose whole name it is, else whose last part, else any that hold it.
 */
static bool *find_meant(const struct usp_patterns *patterns, const struct usp_score *matches)
{
    size_t count = arrlenu(matches);
    bool *is_meant = usp_zalloc(count + 1, sizeof *is_meant);
    struct usp_patterns loose = {.expressions = patterns->expressions};
    USP_EACH (text, patterns->texts)
        if (!mark(*text, is_whole_name, matches, is_meant) &&
            !mark(*text, is_last_part, matches, is_meant))
            arrput(loose.texts, *text);
    for (size_t i = 0; i < count; i++)
        is_meant[i] |= usp_patterns_match(&loose, matches[i].info->name);
    arrfree(loose.texts);
    return is_meant;
}

static void print_others(const struct page *page, const struct usp_score *others)
{
    fputs("\nOther functions that match\n", page->out);
    usp_view_print_amount_heading(page->event, page->out);
    fputs("  function\n", page->out);
    size_t count =
        USP_MIN(arrlenu(others), page->options->rows == SIZE_MAX ? SIZE_MAX : MOST_OTHERS);
    for (size_t i = 0; i < count; i++) {
        usp_view_print_amount(page->event, others[i].total_samples, others[i].total, page->out);
        fprintf(page->out, "  %s\n", page->titles[others[i].info - page->tree.infos]);
    }
    if (count < arrlenu(others))
        fprintf(page->out, "(%zu more; see --limit all)\n", arrlenu(others) - count);
}

static void print_matches(const struct page *page)
{
    struct usp_score *matches = find_matches(page);
    USP_AUTO_FREE bool *is_meant = find_meant(page->options->functions, matches);
    size_t room = USP_MAX(arrlenu(page->options->functions->texts), MOST_FUNCTIONS);
    struct usp_score *others = NULL;
    size_t shown = 0;
    USP_EACH (match, matches) {
        if (!is_meant[match - matches] || shown == room) {
            arrput(others, *match);
            continue;
        }
        uint32_t info = (uint32_t)(match->info - page->tree.infos);
        fprintf(page->out, "%s%s of %s\n", shown++ ? "\n" : "",
                page->goes_out ? "Callers" : "Callees", page->titles[info]);
        print_tree(page, info);
    }
    if (!matches)
        fputs("Every function that matches is hidden.\n", page->out);
    if (others)
        print_others(page, others);
    arrfree(others);
    arrfree(matches);
}

static void print_whole(const struct page *page)
{
    fputs("Call tree\n", page->out);
    print_tree(page, 0);
}

static void write_page(struct usp_profile *profile, struct page page,
                       void (*print)(const struct page *))
{
    usp_call_tree_init_functions(&page.tree, profile);
    page.titles = usp_function_titles(&page.tree);
    print(&page);
    usp_function_titles_free(page.titles);
    usp_call_tree_deinit(&page.tree);
}

void usp_view_tree(struct usp_profile *profile, const struct usp_view_event *event,
                   const struct usp_view_options *options, FILE *out)
{
    write_page(profile, (struct page){event, options, .out = out}, print_whole);
}

void usp_view_callers(struct usp_profile *profile, const struct usp_view_event *event,
                      const struct usp_view_options *options, FILE *out)
{
    write_page(profile, (struct page){event, options, .goes_out = true, .out = out}, print_matches);
}

void usp_view_callees(struct usp_profile *profile, const struct usp_view_event *event,
                      const struct usp_view_options *options, FILE *out)
{
    write_page(profile, (struct page){event, options, .out = out}, print_matches);
}
