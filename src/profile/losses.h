/* Reports what a profile is missing: unsampled CPU time, and lost samples or threads. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

enum {
    USP_MOST_LOSS_NOTES = 10 /* usp_losses_text prints this many, and counts the rest */
};

/* Totals over one or more profiles. Zero it to initialise it. */
struct usp_losses {
    uint64_t taken_count; /* samples, including those that filters removed */
    uint64_t lost_count;
    uint64_t throttle_count;
    uint64_t cpu_ns;
    uint64_t sampled_cpu_ns;
    char *unsampled_cause;
};

void usp_losses_add(struct usp_losses *losses, const struct usp_profile *profile);
void usp_losses_deinit(struct usp_losses *losses);
/* Prints a line on unsampled CPU time and a line on throttling, each only if it is significant. */
void usp_losses_print(const struct usp_losses *losses, const char *prefix, FILE *out);

/*
 * Whether a note says that threads, processes or time were not sampled. Notes are plain text in a
 * recording, so such a note must say "not sampled" or "unsampled".
 */
bool usp_note_reports_loss(const char *note);

/*
 * Returns everything that the profile is missing, as printable lines that each start with `prefix`
 * and end with a newline; or "" if nothing is missing. From malloc.
 */
char *usp_losses_text(const struct usp_profile *profile, const char *prefix);
