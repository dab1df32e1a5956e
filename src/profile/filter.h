/* Leaves some samples out of a profile. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#include <regex.h>

/* A sample stays if it has one of the items in each list that is not empty. A zeroed one keeps all.
 */
struct usp_filter {
    int32_t *pids; /* stb_ds arrays */
    int32_t *tids;
    const char **comms;
    const char **functions; /* parts of names; with the next, it counts as one list */
    regex_t **expressions;
    /* From the first sample. These need the profile's samples. */
    uint64_t from_ns;
    uint64_t to_ns; /* exclusive; 0 for the end */
};

bool usp_filter_add_expression(struct usp_filter *filter, const char *text,
                               struct usp_error *error);
void usp_filter_deinit(struct usp_filter *filter);

static inline bool usp_filter_has_times(const struct usp_filter *filter)
{
    return filter->from_ns || filter->to_ns;
}

void usp_profile_filter(struct usp_profile *profile, const struct usp_filter *filter);
/* Keeps the samples of one event, named with or without its modifiers. False if it has none. */
bool usp_profile_keep_event(struct usp_profile *profile, const char *name);
