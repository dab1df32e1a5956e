/*
 * Puts two profiles on one call tree and in one unit, for `unspool diff`. Threads are merged, since
 * even the names of programs differ between builds.
 */
#pragma once

#include "export/comparison_match.h"

struct usp_comparison {
    /*
     * The trees share their infos, and have the same calls at the same indexes. Each has the leaves
     * of its own profile.
     */
    struct usp_call_tree trees[USP_SIDE_COUNT];
    struct usp_profile *profiles[USP_SIDE_COUNT];
    /* Of the trees' weights. Its event is "" if neither profile names one. */
    struct usp_value_type type;
    bool has_one_unit; /* false for cycles against time, of which only shares can be compared */
    uint64_t scales[USP_SIDE_COUNT]; /* what each profile's values were multiplied by */
    const char *assumption;          /* what counts without a unit were taken for; or NULL */
};

/* Each profile must have samples of exactly one event, and must outlive the comparison. */
void usp_comparison_init(struct usp_comparison *comparison,
                         struct usp_profile *const profiles[USP_SIDE_COUNT]);
void usp_comparison_deinit(struct usp_comparison *comparison);
