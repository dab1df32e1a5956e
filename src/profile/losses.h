/* What a profile lacks: CPU time that went unsampled, and samples or threads that were lost. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

enum {
    USP_MOST_LOSS_NOTES = 10 /* usp_losses_text only counts the rest */
};

/* The sums over some profiles. A zeroed one is ready. */
struct usp_losses {
    uint64_t taken_count; /* samples, with those that filters left out */
    uint64_t lost_count;
    uint64_t throttle_count;
    uint64_t cpu_ns;
    uint64_t sampled_cpu_ns;
    char *unsampled_cause;
};

void usp_losses_add(struct usp_losses *losses, const struct usp_profile *profile);
void usp_losses_deinit(struct usp_losses *losses);
/* A line for unsampled CPU time and one for throttling, where there is any worth stating. */
void usp_losses_print(const struct usp_losses *losses, const char *prefix, FILE *out);

/*
 * Whether a note says that threads, processes or time were not sampled. Notes are plain text in a
 * recording, so such a note must say "not sampled" or "unsampled".
 */
bool usp_note_tells_of_loss(const char *note);

/*
 * All that the profile lacks, as lines of printable text that each start with `prefix` and end
 * with a newline; "" if it lacks nothing. From malloc.
 */
char *usp_losses_text(const struct usp_profile *profile, const char *prefix);
