/* The views of the text report. To add one, write its function and list it in view.c. */
#pragma once

#include "profile/filter.h"

#include <stdio.h>

struct usp_view_options {
    size_t rows;      /* the most rows in a table; SIZE_MAX for all */
    double threshold; /* a row with a smaller share of the event, in percent, is left out */
    const struct usp_patterns *functions; /* those that `callers` and `callees` are about */
    bool merges_threads;                  /* threads that have the same name share a row */
};

/* What a view is about: the samples of one event. Shares are of `weight`. */
struct usp_view_event {
    const struct usp_value_type *type;
    uint64_t count;
    uint64_t weight;
};

/*
 * Called once for each event, after the notes and the event's heading. Meanwhile the traces of
 * other events have no count or weight, so a view cannot add up different events.
 */
typedef void usp_view_writer(struct usp_profile *profile, const struct usp_view_event *event,
                             const struct usp_view_options *options, FILE *out);

struct usp_view {
    const char *name;
    usp_view_writer *write;
    size_t rows; /* these two are the defaults of the options */
    double threshold;
    bool needs_function;
};

usp_view_writer usp_view_top, usp_view_tree, usp_view_callers, usp_view_callees;
usp_view_writer usp_view_lines, usp_view_waits, usp_view_threads;

/* Returns NULL if there is none. */
const struct usp_view *usp_view_named(const char *name);
/* Returns the views' names, as a list for the user. From malloc. */
char *usp_view_names(void);

void usp_write_view(struct usp_profile *profile, const struct usp_view *view,
                    const struct usp_view_options *options, FILE *out);

static inline double usp_view_percent(const struct usp_view_event *event, uint64_t weight)
{
    return 100.0 * (double)weight / (double)USP_MAX(event->weight, 1);
}

/* Whether a table that is sorted by weight shows the row at this index. */
static inline bool usp_view_shows(const struct usp_view_event *event,
                                  const struct usp_view_options *options, size_t row,
                                  uint64_t weight)
{
    return row < options->rows && usp_view_percent(event, weight) >= options->threshold;
}

/* Ends a table that was cut short. `noun` is singular. It prints nothing if `count` is 0. */
void usp_view_print_rest(size_t count, const char *noun, FILE *out);

/* A table's columns of amounts: the samples if they count, and the time or size. */
void usp_view_print_amount_heading(const struct usp_view_event *event, FILE *out);
void usp_view_print_amount(const struct usp_view_event *event, uint64_t count, uint64_t weight,
                           FILE *out);
