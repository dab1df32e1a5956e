/* A profile's samples, sorted into slots of equal time. */
#pragma once

#include "profile/profile.h"

struct usp_timeline {
    uint64_t slot_ns; /* a round number; the first slot starts at the first sample */
    size_t slot_count;
    size_t *ends; /* by slot: where its samples end */
    struct usp_sample *samples;
    size_t sample_count;
    bool periods_vary; /* within some trace */
};

/* False, with nothing to free, unless the profile lists all its samples, and they span some time.
 */
bool usp_timeline_init(struct usp_timeline *timeline, const struct usp_profile *profile);
void usp_timeline_deinit(struct usp_timeline *timeline);
