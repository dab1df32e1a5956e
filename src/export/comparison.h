/*
 * Two profiles on one call tree. Paths and addresses differ between builds, and so may the names of
 * programs: functions are matched by name alone, and threads are not told apart.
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
    /* They share their labels, and have the same calls at the same indexes. */
    struct usp_call_tree trees[USP_SIDE_COUNT];
};

/* Each profile has samples, of one event. The comparison's strings belong to them. */
void usp_comparison_init(struct usp_comparison *comparison,
                         struct usp_profile *const profiles[USP_SIDE_COUNT]);
void usp_comparison_deinit(struct usp_comparison *comparison);

/* The functions whose shares grew and shrank most. */
void usp_comparison_write_text(const struct usp_comparison *comparison, FILE *out);
