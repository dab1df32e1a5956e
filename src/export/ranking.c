#include "export/ranking.h"

#include "profile/profile.h"

static int by_total(const void *left, const void *right)
{
    const struct usp_score *a = left;
    const struct usp_score *b = right;
    if (a->total != b->total)
        return USP_ORDER(b->total, a->total);
    return a->self != b->self ? USP_ORDER(b->self, a->self) : USP_ORDER(a->info, b->info);
}

static int by_self(const void *left, const void *right)
{
    const struct usp_score *a = left;
    const struct usp_score *b = right;
    return a->self != b->self ? USP_ORDER(b->self, a->self) : by_total(left, right);
}

static void add_leaf(struct usp_score *score, const struct usp_call *leaf, bool is_self)
{
    if (is_self) {
        score->self = usp_add_weights(score->self, leaf->self_weight);
        score->self_samples += leaf->self;
    }
    score->total = usp_add_weights(score->total, leaf->self_weight);
    score->total_samples += leaf->self;
}

static bool lies_under(const struct usp_call_tree *tree, uint32_t call, uint32_t top)
{
    while (call > top)
        call = tree->calls[call].parent;
    return call == top;
}

struct usp_score *usp_score_functions(const struct usp_call_tree *tree, uint32_t top)
{
    struct usp_score *scores = NULL;
    USP_EACH (info, tree->infos)
        arrput(scores, (struct usp_score){.info = info});
    for (uint32_t leaf = top + 1; scores && leaf < arrlenu(tree->calls); leaf++) {
        if (!tree->calls[leaf].self || !lies_under(tree, leaf, top))
            continue;
        for (uint32_t call = leaf; call != top; call = tree->calls[call].parent) {
            struct usp_score *score = &scores[tree->calls[call].info];
            if (score->info->kind != USP_CALL_FUNCTION || score->last_leaf == leaf)
                continue;
            add_leaf(score, &tree->calls[leaf], call == leaf);
            score->last_leaf = leaf;
        }
    }
    return scores;
}

void usp_rank_scores(struct usp_score *scores, bool by_self_share)
{
    USP_SORT(scores, by_self_share ? by_self : by_total);
}
