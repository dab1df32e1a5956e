/* The summary's first line: how long a profile lasts, its CPU time, and its hottest function. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* Totals over one or more profiles that share a clock. Zero it to initialise it. */
struct usp_headline {
    struct usp_range times;
    uint64_t gap_ns;
    bool is_filtered;
    struct usp_headline_event *events; /* an stb_ds array */
};

void usp_headline_add(struct usp_headline *headline, const struct usp_profile *profile);
/* From the first sample to the last, without the time between merged files. */
uint64_t usp_headline_span_ns(const struct usp_headline *headline);
void usp_headline_deinit(struct usp_headline *headline);
/*
 * The CPU times are those of struct usp_profile. Prints one line, or nothing if there are no
 * samples; returns which.
 */
bool usp_headline_print(const struct usp_headline *headline, uint64_t cpu_ns,
                        uint64_t sampled_cpu_ns, FILE *out);
