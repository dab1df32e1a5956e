/* The options that turn a profile in memory into a report. `report` and `record -o` share them. */
#pragma once

#include "selection.h"

#include "export/export.h"
#include "export/view.h"

/* Zero it to initialise it. */
struct report_options {
    const struct usp_export *format; /* the verb sets it, from -f or the output's name */
    const struct usp_view *view;
    size_t rows; /* 0 if --limit was not given */
    double threshold;
    bool has_threshold;
    bool sums_periods;
    bool omits_source;
    struct usp_search_path source_search; /* for the HTML page */
    struct selection selection;
};

enum {
    REPORT_VIEW = 0x200,
    REPORT_LIMIT,
    REPORT_THRESHOLD,
    REPORT_PERIODS,
    REPORT_NO_SOURCE,
    REPORT_SOURCE_DIR,
};

/* A verb lists SELECTION_OPTIONS and SELECTION_USAGE too; READING_OPTIONS has those already. */
/* clang-format off */
#define REPORT_OPTIONS \
    {"view", required_argument, NULL, REPORT_VIEW}, \
    {"limit", required_argument, NULL, REPORT_LIMIT}, \
    {"threshold", required_argument, NULL, REPORT_THRESHOLD}, \
    {"no-source", no_argument, NULL, REPORT_NO_SOURCE}, \
    {"source-dir", required_argument, NULL, REPORT_SOURCE_DIR}, \
    {"periods", no_argument, NULL, REPORT_PERIODS}

#define REPORT_USAGE \
    "  --view NAME        top, tree, callers, callees, lines, waits or threads: what the\n" \
    "                     text shows (default: top). callers and callees need --function\n" \
    "  --limit ROWS       the most rows in a table or a tree, or all\n" \
    "  --threshold PERCENT leave out the rows that have a smaller share\n" \
    "  --no-source        leave the excerpts of source files out of the HTML page\n" \
    "  --source-dir DIR   where the page's source files have moved to; may be repeated\n" \
    "  --periods          folded counts are sums of periods, not numbers of samples\n" \
    "                     (for waits: nanoseconds, not microseconds)\n"
/* clang-format on */

void report_options_deinit(struct report_options *options);

/* These return 0, or an exit status after printing why. */
/* Takes REPORT_OPTIONS and SELECTION_OPTIONS, and ignores any other. */
int take_report_option(const struct verb *verb, int option, struct report_options *options);
/* Sets the format that -f names. */
int take_report_format(const struct verb *verb, const char *name, struct report_options *options);
/* Call after the last option, once `format` is set. */
int check_report_options(const struct verb *verb, const struct report_options *options);

/* Whether the profile has to keep each sample, and not only a count for each stack. */
bool report_needs_samples(const struct report_options *options);
/* Call apply_selection first. Write errors are left in the stream. */
void write_report(const struct report_options *options, struct usp_profile *profile, FILE *out);
