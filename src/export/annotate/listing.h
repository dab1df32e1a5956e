/* What the two listings of one function, its source and its instructions, have in common. */
#pragma once

#include "export/annotate/options.h"
#include "export/annotate/tally.h"
#include "export/view.h"
#include "symbol/source.h"

struct usp_listing {
    struct usp_profile *profile;
    struct usp_sources *sources;
    const struct usp_annotate_options *options;
    const struct usp_view_event *event;
    const struct usp_profile_function *function;
    struct usp_function_tally tally;
    int amount_width; /* of the columns of amounts */
    FILE *out;
};

int usp_listing_amount_width(const struct usp_view_event *event);
/* The columns before a row's text. `tally` is NULL for a row without samples. */
void usp_listing_print_heading(const struct usp_listing *listing, const char *rest);
void usp_listing_print_tally(const struct usp_listing *listing, const struct usp_sums *tally);
/* Stands for rows that are left out. `noun` is singular. It prints nothing if `count` is 0. */
void usp_listing_print_gap(const struct usp_listing *listing, uint64_t count, const char *noun);
/* Prints a line in which each argument may hold any bytes. */
USP_PRINTF(2) void usp_listing_say(const struct usp_listing *listing, const char *format, ...);

/* `known` are the lines that the function's code has in its own file; or none. */
void usp_list_source(const struct usp_listing *listing, struct usp_range known);
