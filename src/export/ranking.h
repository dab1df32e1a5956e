/* How much of a call tree each function has. */
#pragma once

#include "export/call_tree.h"

struct usp_score {
    const struct usp_label *label;
    uint64_t self; /* weights */
    uint64_t total;
    uint64_t self_samples;
    uint64_t total_samples;
    uint32_t last_leaf; /* so that recursion counts once */
};

/* Of the calls under `top`. Returns an stb_ds array, by label; one that is no function scores 0. */
struct usp_score *usp_score_functions(const struct usp_call_tree *tree, uint32_t top);
/* The highest first. */
void usp_rank_scores(struct usp_score *scores, bool by_self_share);
