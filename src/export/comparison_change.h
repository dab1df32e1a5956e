/*
 * Tells which differences between two profiles are changes, and which of those are regressions.
 *
 * A difference must exceed its noise, which has two sources. Sampling error is estimated from the
 * samples (comparison_error.h). How much the machine's speed varies cannot be seen in one pair of
 * runs, so it is an option. A machine that is slower in one run is slower for all functions, so the
 * functions that have not changed show part of that drift, and the part is discounted.
 */
#pragma once

#include "export/comparison_error.h"
#include "profile/amount.h"

#include <stdio.h>

/* Numbers are fractions, not percent. */
struct usp_change_options {
    bool compares_shares;
    double machine_noise; /* how far the speed of two equal runs may differ */
    bool has_gate;
    double fail_above;
    double least_share; /* of the later profile, for a function to fail the gate */
};

/* In the comparison's unit; or, if shares are compared, in percent of each profile. */
struct usp_change {
    double before;
    double after;
    double noise;          /* the largest difference in this direction that may be chance */
    double growth_noise;   /* the same for growth, whichever way the amount went */
    double sampling_noise; /* the same on a machine that never varies */
    bool is_regression;
};

enum usp_verdict {
    USP_NO_GATE,
    USP_PASSED,
    USP_INCONCLUSIVE, /* too few samples to find growth of that size anywhere */
    USP_FAILED,
};

struct usp_changes {
    const struct usp_comparison *comparison;
    struct usp_change_options options;
    /* Indexed like the infos. The total of the root's is the whole profile. */
    struct usp_change (*functions)[USP_SCOPE_COUNT];
    struct usp_estimates estimates[USP_SIDE_COUNT];
    enum usp_verdict verdict;
};

void usp_changes_init(struct usp_changes *changes, const struct usp_comparison *comparison,
                      const struct usp_change_options *options);
void usp_changes_deinit(struct usp_changes *changes);

static inline double usp_difference(const struct usp_change *change)
{
    return change->after - change->before;
}

static inline bool usp_is_significant(const struct usp_change *change)
{
    return __builtin_fabs(usp_difference(change)) > change->noise;
}

static inline const struct usp_change *usp_whole_change(const struct usp_changes *changes)
{
    return &changes->functions[0][USP_TOTAL];
}

static inline bool usp_is_function(const struct usp_changes *changes, uint32_t info)
{
    return changes->comparison->trees->infos[info].kind == USP_CALL_FUNCTION;
}

/* Returns "new" or "gone" if the function has samples on one side only; otherwise NULL. */
static inline const char *usp_presence(const struct usp_changes *changes, uint32_t info)
{
    const struct usp_change *total = &changes->functions[info][USP_TOTAL];
    return total->before == 0 ? "new" : total->after == 0 ? "gone" : NULL;
}

/* Returns the functions' infos as an stb_ds array, the largest difference either way first. */
uint32_t *usp_rank_changes(const struct usp_changes *changes, enum usp_scope scope);
/* Formats an amount or a share. */
struct usp_amount usp_change_amount(const struct usp_changes *changes, double amount);

/* Marks the regressions, and sets the verdict. */
void usp_changes_apply_gate(struct usp_changes *changes);

/* The lists of functions, without the verdict. */
void usp_changes_write_text(const struct usp_changes *changes, FILE *out);
/* Returns what the gate found, and what it could not have found, as lines of text from malloc. */
char *usp_verdict_text(const struct usp_changes *changes);
/* `notes` are printable lines. */
void usp_changes_write_jsonl(const struct usp_changes *changes, const char *notes, FILE *out);
