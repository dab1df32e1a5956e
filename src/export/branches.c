#include "export/branches.h"

struct builder {
    struct usp_branch *branches;
    struct usp_intern_set set;
};

/* Samples on their way out from a function to its callers. */
struct climber {
    uint32_t call;
    uint32_t branch;
    uint64_t count;
    uint64_t weight;
};

static uint32_t branch_from(struct builder *builder, uint32_t parent, uint32_t info)
{
    struct usp_branch branch = {parent, info, .depth = builder->branches[parent].depth + 1};
    return USP_INTERN(&builder->set, builder->branches, branch,
                      USP_END_OF(struct usp_branch, info));
}

static void add_amount(struct usp_branch *branch, uint64_t count, uint64_t weight)
{
    branch->count += count;
    branch->weight = usp_add_weights(branch->weight, weight);
}

struct usp_branch *usp_callees_of(const struct usp_call_tree *tree, uint32_t info)
{
    struct builder builder = {0};
    arrput(builder.branches, (struct usp_branch){.info = info});
    /* By call: 1 + its branch, or 0 outside the function. */
    USP_AUTO_FREE uint32_t *places = usp_zalloc(arrlenu(tree->calls), sizeof *places);
    for (size_t i = 0; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        uint32_t above = places[call->parent];
        if (call->info != info && !above)
            continue;
        bool repeats = above && builder.branches[above - 1].info == call->info;
        uint32_t id = call->info == info ? 0
                      : repeats          ? above - 1
                                         : branch_from(&builder, above - 1, call->info);
        struct usp_branch *branch = &builder.branches[id];
        branch->is_recursive |= above && (repeats || !id);
        branch->self_weight = usp_add_weights(branch->self_weight, call->self_weight);
        add_amount(branch, call->self, call->self_weight);
        places[i] = id + 1;
    }
    for (size_t i = arrlenu(builder.branches); i-- > 1;) {
        const struct usp_branch *branch = &builder.branches[i];
        add_amount(&builder.branches[branch->parent], branch->count, branch->weight);
    }
    usp_intern_deinit(&builder.set);
    return builder.branches;
}

/* Returns a climber for each call of the function, with the samples whose innermost call it is. */
static struct climber *climbers_at(const struct usp_call_tree *tree, uint32_t info)
{
    struct climber *climbers = NULL;
    USP_AUTO_FREE uint32_t *numbers = usp_zalloc(arrlenu(tree->calls), sizeof *numbers);
    for (uint32_t i = 1; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (call->info == info)
            arrput(climbers, (struct climber){.call = i});
        numbers[i] = call->info == info ? (uint32_t)arrlenu(climbers) : numbers[call->parent];
        if (climbers && numbers[i]) {
            struct climber *climber = &climbers[numbers[i] - 1];
            climber->count += call->self;
            climber->weight = usp_add_weights(climber->weight, call->self_weight);
        }
    }
    return climbers;
}

/* Returns false at the stack's end. */
static bool climb(struct builder *builder, const struct usp_call_tree *tree,
                  struct climber *climber)
{
    struct usp_branch *from = &builder->branches[climber->branch];
    uint32_t call = tree->calls[climber->call].parent;
    for (; call && tree->calls[call].info == from->info; call = tree->calls[call].parent)
        from->is_recursive = true;
    if (!call)
        return false;
    climber->call = call;
    climber->branch = branch_from(builder, climber->branch, tree->calls[call].info);
    add_amount(&builder->branches[climber->branch], climber->count, climber->weight);
    return true;
}

struct usp_branch *usp_callers_of(const struct usp_call_tree *tree, uint32_t info,
                                  size_t most_depth, double least_percent)
{
    struct builder builder = {0};
    arrput(builder.branches, (struct usp_branch){.info = info});
    struct climber *climbers = climbers_at(tree, info);
    USP_EACH (climber, climbers)
        add_amount(builder.branches, climber->count, climber->weight);
    double least = least_percent * (double)builder.branches->weight;
    for (size_t depth = 0; depth < most_depth && arrlenu(climbers); depth++) {
        size_t kept = 0;
        USP_EACH (climber, climbers)
            if (climber->count && 100 * (double)builder.branches[climber->branch].weight >= least &&
                climb(&builder, tree, climber))
                climbers[kept++] = *climber;
        arrsetlen(climbers, kept);
    }
    arrfree(climbers);
    usp_intern_deinit(&builder.set);
    return builder.branches;
}
