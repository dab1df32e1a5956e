/*
 * Builds one track's samples and markers in the Firefox Profiler's format. A sample there is an
 * instant, so a long span is cut into slices, and a range then holds its due part of the span.
 */
#pragma once

#include "export/firefox_thread.h"

/* What all tracks of a profile share. */
struct usp_firefox_samples {
    struct usp_profile *profile;
    uint64_t slice_ns;
    uint32_t *stacks; /* by trace: its stack's index in its track, plus 1 */
    bool *has_waits;  /* by value type: whether its samples tell waiting from running */
};

void usp_firefox_samples_init(struct usp_firefox_samples *samples, struct usp_profile *profile);
void usp_firefox_samples_deinit(struct usp_firefox_samples *samples);

/* One sample of a track; or, for a trace that has only totals, all its samples. */
struct usp_firefox_sample {
    struct usp_sample sample;
    uint64_t count;
};

/* `track` is an stb_ds array that is not empty, in time order and of one value type. */
json_t *usp_firefox_sample_table(struct usp_firefox_samples *samples,
                                 const struct usp_firefox_sample *track, bool is_cpu_time,
                                 struct usp_firefox_thread *thread);
/* Has a marker for each wait, with its kind, its span, its stack and its waker. */
json_t *usp_firefox_marker_table(struct usp_firefox_samples *samples,
                                 const struct usp_firefox_sample *track,
                                 struct usp_firefox_thread *thread);
/* The profile's `markerSchema`. */
json_t *usp_firefox_marker_schema(void);
