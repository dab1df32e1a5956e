/*
 * Puts two profiles on one call tree, for `unspool diff`. Paths, addresses and even the names of
 * programs differ between builds, so functions are matched by name alone, and threads are merged.
 */
#pragma once

#include "export/call_tree.h"

#include <stdio.h>

enum usp_side {
    USP_BEFORE,
    USP_AFTER,
    USP_SIDE_COUNT
};

struct usp_comparison {
    /* The trees share their infos, and have the same calls at the same indexes. */
    struct usp_call_tree trees[USP_SIDE_COUNT];
};

/* Each profile must have samples of exactly one event. The comparison borrows their strings. */
void usp_comparison_init(struct usp_comparison *comparison,
                         struct usp_profile *const profiles[USP_SIDE_COUNT]);
void usp_comparison_deinit(struct usp_comparison *comparison);

/* Lists the functions whose shares grew and shrank most. */
void usp_comparison_write_text(const struct usp_comparison *comparison, FILE *out);
