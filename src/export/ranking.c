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

/* Where a call is in the tree, for a walk that takes each call before its callees. */
struct links {
    uint32_t first_child;
    uint32_t next_sibling;
};

static void enter(struct usp_score *score, const struct usp_call *call)
{
    if (score->info->kind != USP_CALL_FUNCTION)
        return;
    score->self = usp_add_weights(score->self, call->self_weight);
    score->self_samples += call->self;
    if (score->open_count++)
        return;
    score->total = usp_add_weights(score->total, call->total_weight);
    score->total_samples += call->total;
}

struct usp_score *usp_score_functions(const struct usp_call_tree *tree, uint32_t top)
{
    const struct usp_call *calls = tree->calls;
    struct usp_score *scores = NULL;
    USP_EACH (info, tree->infos)
        arrput(scores, (struct usp_score){.info = info});
    USP_AUTO_FREE struct links *links = usp_zalloc(arrlenu(calls), sizeof *links);
    for (uint32_t id = (uint32_t)arrlenu(calls); --id > top;) {
        links[id].next_sibling = links[calls[id].parent].first_child;
        links[calls[id].parent].first_child = id;
    }
    for (uint32_t id = links[top].first_child; scores && id;) {
        enter(&scores[calls[id].info], &calls[id]);
        uint32_t next = links[id].first_child;
        for (; id != top && !next; id = calls[id].parent) {
            scores[calls[id].info].open_count--;
            next = links[id].next_sibling;
        }
        id = next;
    }
    return scores;
}

void usp_rank_scores(struct usp_score *scores, bool by_self_share)
{
    USP_SORT(scores, by_self_share ? by_self : by_total);
}
