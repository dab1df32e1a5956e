/* Removes samples from a profile by process, thread, function, label, time or event. */
#pragma once

#include "profile/name_patterns.h"
#include "profile/profile.h"

struct usp_criteria {
    int32_t *pids; /* stb_ds arrays */
    int32_t *tids;
    const char **comms;  /* a name with a * in it is also a pattern, as in the shell */
    const char **labels; /* "KEY=VALUE", or "KEY" for any value */
    struct usp_patterns functions;
};

/* A zeroed filter keeps all samples. */
struct usp_filter {
    /* A sample must match an item of each list that has any. Each label's key counts as a list. */
    struct usp_criteria wanted;
    /* A sample must match no item at all. */
    struct usp_criteria excluded;
    /* Relative to the first sample. Filtering by time needs a profile with `keeps_samples`. */
    uint64_t from_ns;
    uint64_t to_ns; /* exclusive; 0 for no limit */
};

void usp_filter_deinit(struct usp_filter *filter);

static inline bool usp_filter_has_times(const struct usp_filter *filter)
{
    return filter->from_ns || filter->to_ns;
}

void usp_profile_filter(struct usp_profile *profile, const struct usp_filter *filter);
/* Keeps only one event, named with or without its modifiers. Returns false if it has no samples. */
bool usp_profile_keep_event(struct usp_profile *profile, const char *name);
