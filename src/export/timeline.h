/* Sorts a profile's samples into time slots of equal length, for the HTML page's timeline. */
#pragma once

#include "profile/profile.h"

enum {
    USP_TICKS_PER_SLOT = 1024 /* a span's ends are given in ticks */
};

struct usp_timeline {
    uint64_t start_ns;
    uint64_t slot_ns; /* a round number; the first slot starts at the first sample */
    size_t slot_count;
    size_t *ends; /* by slot: the index after the last sample that ends in it */
    struct usp_sample *samples;
    size_t sample_count;
    bool periods_vary; /* the samples of some trace have different values */
    bool has_spans;    /* some sample is not an instant */
};

/*
 * Returns false, with nothing to free, unless the profile lists all its samples and they span some
 * time.
 */
bool usp_timeline_init(struct usp_timeline *timeline, const struct usp_profile *profile);
void usp_timeline_deinit(struct usp_timeline *timeline);

/* Returns the sample's span in ticks from the start. It is empty for an instant. */
struct usp_range usp_timeline_ticks(const struct usp_timeline *timeline,
                                    const struct usp_sample *sample);
