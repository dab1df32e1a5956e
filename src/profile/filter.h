/* Removes samples from a profile by process, thread, function, time or event. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#include <regex.h>

/*
 * A sample is kept if it matches an item in every list that is not empty. A zeroed filter keeps all
 * samples.
 */
struct usp_filter {
    int32_t *pids; /* stb_ds arrays */
    int32_t *tids;
    const char **comms;
    /* Substrings of function names. These and `expressions` count as one list. */
    const char **functions;
    regex_t **expressions;
    /* Relative to the first sample. Filtering by time needs a profile with `keeps_samples`. */
    uint64_t from_ns;
    uint64_t to_ns; /* exclusive; 0 for no limit */
};

bool usp_filter_add_expression(struct usp_filter *filter, const char *text,
                               struct usp_error *error);
void usp_filter_deinit(struct usp_filter *filter);

static inline bool usp_filter_has_times(const struct usp_filter *filter)
{
    return filter->from_ns || filter->to_ns;
}

void usp_profile_filter(struct usp_profile *profile, const struct usp_filter *filter);
/* Keeps only one event, named with or without its modifiers. Returns false if it has no samples. */
bool usp_profile_keep_event(struct usp_profile *profile, const char *name);
