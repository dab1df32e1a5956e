/* How many samples there are, how many stacks are complete, and what stopped the rest. */
#pragma once

#include "profile/losses.h"

struct usp_tally {
    char *key;
    uint64_t value;
};

/* A zeroed summary is ready. */
struct usp_summary {
    uint64_t sample_count;
    uint64_t lost_count;
    uint64_t complete_count;
    uint64_t kernel_only_count;
    uint64_t unjudged_count; /* whose source does not say how they end */
    uint64_t unwound_counts[USP_UNWOUND_COUNT];
    struct usp_losses losses;
    struct usp_tally *reasons; /* stb_ds string maps */
    struct usp_tally *places;  /* by "REASON MODULE" */
    struct usp_tally *notes;
};

void usp_summary_add(struct usp_summary *summary, const struct usp_profile *profile);
void usp_summary_deinit(struct usp_summary *summary);

/* A few lines of printable text, from malloc. */
char *usp_summary_text(const struct usp_summary *summary);
/* The same with every note, but for those that usp_losses_text gives. For a page. */
char *usp_summary_long_text(const struct usp_summary *summary);
/* What a stack's end, given by its name, means; "" for a name that is unknown. */
const char *usp_explain_end(const char *reason);
