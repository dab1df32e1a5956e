#include "export/comparison.h"

#include "profile/profile.h"

/* An entry of an stb_ds string map. */
struct name {
    const char *key;
    uint32_t value;
};

struct merger {
    struct usp_label *labels;
    struct usp_call *calls; /* without samples */
    struct name *label_of_name;
    struct usp_intern_set call_set;
    struct name *thread_names; /* of both sides */
};

static uint32_t merge_label(struct merger *merger, const struct usp_label *label)
{
    ptrdiff_t known = shgeti(merger->label_of_name, label->name);
    if (known < 0) {
        shput(merger->label_of_name, label->name, (uint32_t)arrlenu(merger->labels));
        arrput(merger->labels, *label);
        return (uint32_t)arrlenu(merger->labels) - 1;
    }
    uint32_t index = merger->label_of_name[known].value;
    /* Folded stacks know no more than the name. */
    if (merger->labels[index].frame_kind == &usp_standard_kinds[USP_KIND_NATIVE] &&
        !*merger->labels[index].module)
        merger->labels[index] = *label;
    return index;
}

static void note_thread_names(struct merger *merger, const struct usp_call_tree *tree)
{
    USP_EACH (label, tree->labels)
        if (label->kind == USP_LABEL_COMMAND)
            shput(merger->thread_names, label->name, 0);
}

/* In folded stacks a thread looks like a function, but the other side may know better. */
static bool is_thread(struct merger *merger, const struct usp_call_tree *tree,
                      const struct usp_call *call)
{
    const struct usp_label *label = &tree->labels[call->label];
    return !call->parent && shgeti(merger->thread_names, label->name) >= 0;
}

/* Returns, from malloc, where each of the tree's calls went. */
static uint32_t *merge_calls(struct merger *merger, const struct usp_call_tree *tree)
{
    USP_AUTO_FREE uint32_t *labels = usp_zalloc(arrlenu(tree->labels), sizeof *labels);
    uint32_t *places = usp_zalloc(arrlenu(tree->calls), sizeof *places);
    for (size_t i = 1; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (is_thread(merger, tree, call))
            continue;
        if (!labels[call->label])
            labels[call->label] = merge_label(merger, &tree->labels[call->label]);
        struct usp_call merged = {.parent = places[call->parent], .label = labels[call->label]};
        places[i] =
            USP_INTERN(&merger->call_set, merger->calls, merged, offsetof(struct usp_call, line));
    }
    return places;
}

/* The merged calls, with the samples of one side. */
static struct usp_call_tree weigh(const struct merger *merger, const struct usp_call_tree *side,
                                  const uint32_t *places)
{
    struct usp_call_tree tree = {.labels = merger->labels, .value_types = side->value_types};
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
    arrput(merger.labels, ((struct usp_label){"all", "", "", USP_LABEL_ALL, false, NULL}));
    arrput(merger.calls, (struct usp_call){0});
    struct usp_call_tree sides[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        usp_call_tree_init(&sides[side], profiles[side], USP_MERGE_BY_FUNCTION);
        note_thread_names(&merger, &sides[side]);
    }
    /* The later side goes first, so that the modules and files shown are today's. */
    USP_AUTO_FREE uint32_t *after = merge_calls(&merger, &sides[USP_AFTER]);
    USP_AUTO_FREE uint32_t *before = merge_calls(&merger, &sides[USP_BEFORE]);
    comparison->trees[USP_BEFORE] = weigh(&merger, &sides[USP_BEFORE], before);
    comparison->trees[USP_AFTER] = weigh(&merger, &sides[USP_AFTER], after);
    /* Folded counts have no unit, so neither side can be shown with one. */
    if (!sides[USP_BEFORE].calls[0].type || !sides[USP_AFTER].calls[0].type)
        for (int side = 0; side < USP_SIDE_COUNT; side++)
            comparison->trees[side].calls[0].type = 0;

    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_call_tree_deinit(&sides[side]);
    arrfree(merger.calls);
    shfree(merger.label_of_name);
    shfree(merger.thread_names);
    usp_intern_deinit(&merger.call_set);
}

void usp_comparison_deinit(struct usp_comparison *comparison)
{
    arrfree(comparison->trees[USP_BEFORE].calls);
    usp_call_tree_deinit(&comparison->trees[USP_AFTER]);
}
