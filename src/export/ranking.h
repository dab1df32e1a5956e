/* Computes each function's self and total share of a call tree. */
#pragma once

#include "export/call_tree.h"

struct usp_score {
    const struct usp_call_info *info;
    uint64_t self; /* weights */
    uint64_t total;
    uint64_t self_samples;
    uint64_t total_samples;
    uint32_t open_count; /* its calls on the stack at hand, so that recursion counts once */
};

/*
 * Scores the calls under `top`. Returns an stb_ds array that is indexed like the tree's infos.
 * Entries that are not functions score 0.
 */
struct usp_score *usp_score_functions(const struct usp_call_tree *tree, uint32_t top);
/* Sorts the scores, highest first. */
void usp_rank_scores(struct usp_score *scores, bool by_self_share);
