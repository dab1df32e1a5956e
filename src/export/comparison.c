#include "export/comparison.h"

#include "base/clock.h"
#include "export/measure.h"
#include "profile/clones.h"

#include <math.h>

/* An entry of an stb_ds string map. */
struct name {
    const char *key;
};

struct merger {
    struct usp_call *calls; /* without samples */
    struct usp_intern_set call_set;
    struct name *thread_names; /* from both sides */
};

static void note_thread_names(struct merger *merger, const struct usp_call_tree *tree)
{
    USP_EACH (info, tree->infos)
        if (info->kind == USP_CALL_COMMAND)
            shputs(merger->thread_names, (struct name){info->name});
}

/* In folded stacks a thread looks like a function, but the other side may know it as a thread. */
static bool is_thread(struct merger *merger, const struct usp_call_tree *tree,
                      const struct usp_call *call)
{
    const struct usp_call_info *info = &tree->infos[call->info];
    return !call->parent && shgeti(merger->thread_names, info->name) >= 0;
}

/* Returns the merged index of each of the tree's calls. From malloc. */
static uint32_t *merge_calls(struct merger *merger, const struct usp_call_tree *tree,
                             const uint32_t *infos)
{
    uint32_t *places = usp_zalloc(arrlenu(tree->calls), sizeof *places);
    for (size_t i = 1; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (is_thread(merger, tree, call))
            continue;
        struct usp_call merged = {.parent = places[call->parent], .info = infos[call->info]};
        places[i] =
            USP_INTERN(&merger->call_set, merger->calls, merged, offsetof(struct usp_call, line));
    }
    return places;
}

/* Returns the merged calls with the samples of one side. */
static struct usp_call_tree tree_for_side(const struct merger *merger,
                                          const struct usp_call_tree *side, const uint32_t *places,
                                          uint64_t scale)
{
    struct usp_call_tree tree = {.value_types = side->value_types};
    arrput(tree.calls, (struct usp_call){.type = side->calls[0].type});
    for (size_t i = 1; i < arrlenu(merger->calls); i++)
        arrput(tree.calls, merger->calls[i]);
    for (size_t i = 0; i < arrlenu(side->calls); i++) {
        struct usp_call *call = &tree.calls[places[i]];
        uint64_t weight;
        if (__builtin_mul_overflow(side->calls[i].self_weight, scale, &weight))
            weight = UINT64_MAX;
        call->self += side->calls[i].self;
        call->self_weight = usp_add_weights(call->self_weight, weight);
    }
    USP_EACH (leaf, side->leaves)
        arrput(tree.leaves, places[*leaf]);
    usp_call_tree_sum(&tree);
    return tree;
}

static struct usp_measure measure_of(const struct usp_profile *profile)
{
    struct usp_measure *measures = usp_measures_of(profile);
    struct usp_measure measure = measures[0];
    arrfree(measures);
    return measure;
}

/*
 * Counts without a unit are samples, microseconds of waiting or sums of periods. These lie orders
 * of magnitude apart, so the reading that comes closer to the other side's total is the right one.
 */
static void scale_counts(struct usp_comparison *comparison, enum usp_side side,
                         const struct usp_measure *other, double ratio)
{
    bool is_time = usp_value_has_unit(&other->type, USP_UNIT_NANOSECONDS);
    uint64_t scale = other->period ?: is_time ? USP_NS_PER_US : 1;
    if (fabs(log(ratio * (double)scale)) > fabs(log(ratio)))
        scale = 1;
    comparison->scales[side] = scale;
    if (scale == 1)
        comparison->assumption = "the counts that have no unit are taken to be in that of the "
                                 "other profile's periods";
    else if (other->period)
        comparison->assumption = "the counts that have no unit are taken for samples at the other "
                                 "profile's frequency";
    else
        comparison->assumption = "the counts that have no unit are taken for microseconds";
}

static void choose_unit(struct usp_comparison *comparison, const struct usp_call_tree *sides)
{
    struct usp_measure measures[USP_SIDE_COUNT];
    bool has_values[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        measures[side] = measure_of(comparison->profiles[side]);
        has_values[side] =
            sides[side].calls->total_weight != sides[side].calls->total ||
            (*measures[side].type.event && strcmp(measures[side].type.name, "samples") != 0);
        comparison->scales[side] = 1;
    }
    enum usp_side known =
        has_values[USP_AFTER] || !measures[USP_BEFORE].id ? USP_AFTER : USP_BEFORE;
    comparison->type = measures[known].type;
    comparison->has_one_unit = !has_values[USP_BEFORE] || !has_values[USP_AFTER] ||
                               usp_value_has_unit(&measures[!known].type, comparison->type.unit);
    if (has_values[known] && !has_values[!known])
        scale_counts(comparison, !known, &measures[known],
                     (double)sides[!known].calls->total_weight /
                         (double)sides[known].calls->total_weight);
}

/* Gives both trees the type that their weights are in, or none if they have no unit in common. */
static void share_type(struct usp_comparison *comparison)
{
    struct usp_call_tree *trees = comparison->trees;
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        if (!comparison->has_one_unit) {
            trees[side].calls->type = 0;
        } else if (!trees[side].calls->type) {
            trees[side].value_types = trees[!side].value_types;
            trees[side].calls->type = trees[!side].calls->type;
        }
    }
}

void usp_comparison_init(struct usp_comparison *comparison,
                         struct usp_profile *const profiles[USP_SIDE_COUNT])
{
    *comparison = (struct usp_comparison){.profiles = {profiles[USP_BEFORE], profiles[USP_AFTER]}};
    struct merger merger = {0};
    arrput(merger.calls, (struct usp_call){0});
    struct usp_call_tree sides[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        usp_profile_merge_clones(profiles[side]);
        usp_call_tree_init(&sides[side], profiles[side], USP_MERGE_BY_FUNCTION);
        note_thread_names(&merger, &sides[side]);
    }
    choose_unit(comparison, sides);
    uint32_t *info_places[USP_SIDE_COUNT];
    struct usp_call_info *infos = usp_match_functions(sides, info_places);
    uint32_t *call_places[USP_SIDE_COUNT];
    for (int side = USP_SIDE_COUNT; side-- > 0;)
        call_places[side] = merge_calls(&merger, &sides[side], info_places[side]);
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        comparison->trees[side] =
            tree_for_side(&merger, &sides[side], call_places[side], comparison->scales[side]);
        comparison->trees[side].infos = infos;
        free(info_places[side]);
        free(call_places[side]);
    }
    share_type(comparison);

    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_call_tree_deinit(&sides[side]);
    arrfree(merger.calls);
    shfree(merger.thread_names);
    usp_intern_deinit(&merger.call_set);
}

void usp_comparison_deinit(struct usp_comparison *comparison)
{
    comparison->trees[USP_BEFORE].infos = NULL;
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_call_tree_deinit(&comparison->trees[side]);
}
