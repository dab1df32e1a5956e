#include "report_options.h"

void report_options_deinit(struct report_options *options)
{
    selection_deinit(&options->selection);
    arrfree(options->source_search.directories);
}

static bool parse_rows(const char *text, size_t *rows)
{
    int number = 0;
    bool is_all = !strcmp(text, "all") || !strcmp(text, "0");
    bool is_valid = is_all || parse_whole_number(text, &number);
    *rows = is_all ? SIZE_MAX : (size_t)number;
    return is_valid;
}

static bool parse_share(const char *text, double *percent)
{
    char *end;
    *percent = strtod(text, &end);
    return end != text && (!*end || !strcmp(end, "%")) && *percent >= 0 && *percent <= 100;
}

int take_report_option(const struct verb *verb, int option, struct report_options *options)
{
    if (option == REPORT_VIEW && !(options->view = usp_view_named(optarg))) {
        USP_AUTO_FREE char *names = usp_view_names();
        return fail_usage(verb, "unknown view '%s': use %s", optarg, names);
    }
    if (option == REPORT_LIMIT && !parse_rows(optarg, &options->rows))
        return fail_usage(verb, "--limit takes a number of rows, or all, not '%s'", optarg);
    if (option == REPORT_THRESHOLD && !parse_share(optarg, &options->threshold))
        return fail_usage(verb, "--threshold takes a percentage, such as 5 or 0.1, not '%s'",
                          optarg);
    options->has_threshold |= option == REPORT_THRESHOLD;
    if (option == REPORT_SOURCE_DIR)
        return take_source_directory(&options->source_search.directories);
    options->omits_source |= option == REPORT_NO_SOURCE;
    options->sums_periods |= option == REPORT_PERIODS;
    return take_selection_option(verb, option, &options->selection);
}

int take_report_format(const struct verb *verb, const char *name, struct report_options *options)
{
    options->format = usp_export_named(name);
    if (options->format)
        return STATUS_SUCCESS;
    USP_AUTO_FREE char *names = usp_export_names();
    return fail_usage(verb, "unknown format '%s': use %s", name, names);
}

int check_report_options(const struct verb *verb, const struct report_options *options)
{
    if (options->sums_periods && options->format->write != usp_write_folded)
        return fail_usage(verb, "--periods goes only with -f folded");
    if ((options->view || options->rows || options->has_threshold) &&
        options->format->write != usp_write_text)
        return fail_usage(verb, "--view, --limit and --threshold go only with text, not with %s",
                          options->format->name);
    if (options->view && options->view->needs_function &&
        usp_patterns_are_empty(&options->selection.filter.wanted.functions))
        return fail_usage(verb, "--view %s needs a function: add --function NAME",
                          options->view->name);
    return STATUS_SUCCESS;
}

bool report_needs_samples(const struct report_options *options)
{
    return options->format->samples != USP_COUNTS_SAMPLES ||
           usp_filter_has_times(&options->selection.filter);
}

void write_report(const struct report_options *options, struct usp_profile *profile, FILE *out)
{
    if (options->format->write == usp_write_html) {
        usp_write_page(profile, options->omits_source ? NULL : &options->source_search, out);
        return;
    }
    if (options->format->write != usp_write_text) {
        (options->sums_periods ? usp_write_folded_periods : options->format->write)(profile, out);
        return;
    }
    const struct selection *selection = &options->selection;
    const struct usp_view *view = options->view ?: usp_view_named("top");
    /* Someone who sets one bound does not expect the other to cut the table sooner. */
    struct usp_view_options view_options = {
        .rows = options->rows
                    ?: options->has_threshold ? SIZE_MAX
                                              : view->rows,
        .threshold = options->has_threshold || options->rows ? options->threshold : view->threshold,
        .functions = &selection->filter.wanted.functions,
        .merges_threads = selection->merges_threads || selection->merges_pools,
    };
    usp_write_view(profile, view, &view_options, out);
}
