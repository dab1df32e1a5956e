#include "export/comparison.h"

#include "profile/profile.h"

/* An entry of an stb_ds string map. */
struct name {
    const char *key;
    uint32_t value;
};

struct merger {
    struct usp_call_info *infos;
    struct usp_call *calls; /* without samples */
    struct name *info_of_name;
    struct usp_intern_set call_set;
    struct name *thread_names; /* from both sides */
};

static uint32_t merge_info(struct merger *merger, const struct usp_call_info *info)
{
    ptrdiff_t known = shgeti(merger->info_of_name, info->name);
    if (known < 0) {
        shput(merger->info_of_name, info->name, (uint32_t)arrlenu(merger->infos));
        arrput(merger->infos, *info);
        return (uint32_t)arrlenu(merger->infos) - 1;
    }
    uint32_t index = merger->info_of_name[known].value;
    /* Folded stacks have only names, so prefer an info that knows the module. */
    if (merger->infos[index].frame_kind == &usp_standard_kinds[USP_KIND_NATIVE] &&
        !*merger->infos[index].module)
        merger->infos[index] = *info;
    return index;
}

static void note_thread_names(struct merger *merger, const struct usp_call_tree *tree)
{
    USP_EACH (info, tree->infos)
        if (info->kind == USP_CALL_COMMAND)
            shput(merger->thread_names, info->name, 0);
}

/* In folded stacks a thread looks like a function, but the other side may know it as a thread. */
static bool is_thread(struct merger *merger, const struct usp_call_tree *tree,
                      const struct usp_call *call)
{
    const struct usp_call_info *info = &tree->infos[call->info];
    return !call->parent && shgeti(merger->thread_names, info->name) >= 0;
}

/* Returns the merged index of each of the tree's calls. From malloc. */
static uint32_t *merge_calls(struct merger *merger, const struct usp_call_tree *tree)
{
    USP_AUTO_FREE uint32_t *infos = usp_zalloc(arrlenu(tree->infos), sizeof *infos);
    uint32_t *places = usp_zalloc(arrlenu(tree->calls), sizeof *places);
    for (size_t i = 1; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (is_thread(merger, tree, call))
            continue;
        if (!infos[call->info])
            infos[call->info] = merge_info(merger, &tree->infos[call->info]);
        struct usp_call merged = {.parent = places[call->parent], .info = infos[call->info]};
        places[i] =
            USP_INTERN(&merger->call_set, merger->calls, merged, offsetof(struct usp_call, line));
    }
    return places;
}

/* Returns the merged tree with the samples of one side. */
static struct usp_call_tree tree_for_side(const struct merger *merger,
                                          const struct usp_call_tree *side, const uint32_t *places)
{
    struct usp_call_tree tree = {.infos = merger->infos, .value_types = side->value_types};
    arrput(tree.calls, (struct usp_call){.type = side->calls[0].type});
    for (size_t i = 1; i < arrlenu(merger->calls); i++)
        arrput(tree.calls, merger->calls[i]);
    for (size_t i = 0; i < arrlenu(side->calls); i++) {
        struct usp_call *call = &tree.calls[places[i]];
        call->self += side->calls[i].self;
        call->self_weight = usp_add_weights(call->self_weight, side->calls[i].self_weight);
    }
    usp_call_tree_sum(&tree);
    return tree;
}

void usp_comparison_init(struct usp_comparison *comparison,
                         struct usp_profile *const profiles[USP_SIDE_COUNT])
{
    struct merger merger = {0};
    arrput(merger.infos, ((struct usp_call_info){"all", "", "", USP_CALL_ALL, false, NULL}));
    arrput(merger.calls, (struct usp_call){0});
    struct usp_call_tree sides[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        usp_call_tree_init(&sides[side], profiles[side], USP_MERGE_BY_FUNCTION);
        note_thread_names(&merger, &sides[side]);
    }
    /* The later side goes first, so that its modules and files are the ones shown. */
    USP_AUTO_FREE uint32_t *after = merge_calls(&merger, &sides[USP_AFTER]);
    USP_AUTO_FREE uint32_t *before = merge_calls(&merger, &sides[USP_BEFORE]);
    comparison->trees[USP_BEFORE] = tree_for_side(&merger, &sides[USP_BEFORE], before);
    comparison->trees[USP_AFTER] = tree_for_side(&merger, &sides[USP_AFTER], after);
    /* Folded counts have no unit, so neither side can be shown with one. */
    if (!sides[USP_BEFORE].calls[0].type || !sides[USP_AFTER].calls[0].type)
        for (int side = 0; side < USP_SIDE_COUNT; side++)
            comparison->trees[side].calls[0].type = 0;

    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_call_tree_deinit(&sides[side]);
    arrfree(merger.calls);
    shfree(merger.info_of_name);
    shfree(merger.thread_names);
    usp_intern_deinit(&merger.call_set);
}

void usp_comparison_deinit(struct usp_comparison *comparison)
{
    arrfree(comparison->trees[USP_BEFORE].calls);
    usp_call_tree_deinit(&comparison->trees[USP_AFTER]);
}
