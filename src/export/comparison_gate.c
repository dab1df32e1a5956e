/* Decides which of the changes are regressions, and says what the gate found. */
#include "export/comparison_change.h"
#include "export/function_titles.h"

#include <math.h>

enum {
    MOST_NAMED = 10
};

/* An entry of an stb_ds map, used as a set. */
struct edge {
    struct {
        uint32_t caller, callee;
    } key;
};

static double loss_of(const struct usp_change *change)
{
    return usp_is_significant(change) ? fmax(-usp_difference(change), 0) : 0;
}

/* Adds to each function what its direct callers have lost of their self amounts. */
static void add_losses_of_callers(const struct usp_changes *changes,
                                  double (*moved)[USP_SCOPE_COUNT])
{
    const struct usp_call *calls = changes->comparison->trees[USP_AFTER].calls;
    struct edge *edges = NULL;
    USP_EACH (call, calls) {
        struct edge edge = {{calls[call->parent].info, call->info}};
        double loss = loss_of(&changes->functions[edge.key.caller][USP_SELF]);
        if (!loss || !call->total || !call->info || hmgeti(edges, edge.key) >= 0)
            continue;
        hmputs(edges, edge);
        moved[call->info][USP_SELF] += loss;
        moved[call->info][USP_TOTAL] += loss;
    }
    hmfree(edges);
}

/* Adds to each function's self what the functions under it have lost, net, of theirs. */
static void add_losses_of_callees(const struct usp_changes *changes,
                                  double (*moved)[USP_SCOPE_COUNT])
{
    const struct usp_call_tree *before = &changes->comparison->trees[USP_BEFORE];
    const struct usp_estimates *estimates = &changes->estimates[USP_BEFORE];
    struct usp_stack_functions stack = {0};
    for (uint32_t i = 0; i < arrlenu(before->calls); i++) {
        const struct usp_call *call = &before->calls[i];
        double loss = loss_of(&changes->functions[call->info][USP_SELF]);
        if (!loss || !call->self)
            continue;
        usp_list_stack_functions(&stack, before, i);
        double part = (double)call->self_weight / estimates->functions[call->info][USP_SELF].amount;
        for (size_t depth = 1; depth < arrlenu(stack.infos); depth++)
            moved[stack.infos[depth]][USP_SELF] += part * loss;
    }
    usp_stack_functions_deinit(&stack);
}

/*
 * Returns how much of each function's growth may only have moved there, as when a call is inlined,
 * is no longer inlined, or is to a function that has a new name. From malloc.
 */
static double (*moved_amounts(const struct usp_changes *changes))[USP_SCOPE_COUNT]
{
    size_t info_count = arrlenu(changes->comparison->trees->infos);
    double(*moved)[USP_SCOPE_COUNT] = usp_zalloc(info_count, sizeof *moved);
    add_losses_of_callers(changes, moved);
    add_losses_of_callees(changes, moved);
    double gone = 0;
    for (uint32_t info = 1; info < info_count; info++)
        if (changes->functions[info][USP_TOTAL].after == 0)
            gone += changes->functions[info][USP_SELF].before;
    for (uint32_t info = 1; info < info_count; info++) {
        if (changes->functions[info][USP_TOTAL].before > 0)
            continue;
        moved[info][USP_SELF] += gone;
        /* A new caller of old functions adds nothing, and a callee that grew is judged itself. */
        moved[info][USP_TOTAL] = INFINITY;
    }
    return moved;
}

/*
 * Time in the kernel counts towards the function that asked for it. How the kernel divides that
 * time, such as between kinds of page fault, varies widely with the state of the machine.
 */
static bool matters(const struct usp_changes *changes, uint32_t info, int scope)
{
    if (!info)
        return scope == USP_TOTAL && !changes->options.compares_shares;
    const struct usp_frame_kind *kind = changes->comparison->trees->infos[info].frame_kind;
    double after = changes->functions[info][scope].after;
    return kind && kind != &usp_standard_kinds[USP_KIND_KERNEL] && after > 0 &&
           after >= changes->options.least_share * usp_whole_change(changes)->after;
}

/* Returns the function with the largest self amount before, or 0. */
static uint32_t hottest_function(const struct usp_changes *changes)
{
    uint32_t hottest = 0;
    for (uint32_t info = 1; info < arrlenu(changes->comparison->trees->infos); info++)
        if (matters(changes, info, USP_SELF) &&
            changes->functions[info][USP_SELF].before >
                (hottest ? changes->functions[hottest][USP_SELF].before : 0))
            hottest = info;
    return hottest;
}

/* Returns the sampling noise, as a fraction, of the whole or else of the hottest function. */
static double finest_resolution(const struct usp_changes *changes)
{
    uint32_t hottest = hottest_function(changes);
    const struct usp_change *change = changes->options.compares_shares && hottest
                                          ? &changes->functions[hottest][USP_SELF]
                                          : usp_whole_change(changes);
    return change->sampling_noise / change->before;
}

void usp_changes_apply_gate(struct usp_changes *changes)
{
    const struct usp_change_options *options = &changes->options;
    USP_AUTO_FREE double(*moved)[USP_SCOPE_COUNT] = moved_amounts(changes);
    bool is_blind = finest_resolution(changes) > fmax(options->fail_above, options->machine_noise);
    changes->verdict = is_blind ? USP_INCONCLUSIVE : USP_PASSED;
    for (uint32_t info = 0; info < arrlenu(changes->comparison->trees->infos); info++) {
        for (int scope = 0; scope < USP_SCOPE_COUNT; scope++) {
            struct usp_change *change = &changes->functions[info][scope];
            double growth = usp_difference(change) - moved[info][scope];
            /* The last factor keeps a growth of exactly the limit from being rounded up. */
            double limit = options->fail_above * change->before * (1 + 1e-9);
            change->is_regression = matters(changes, info, scope) && growth > change->noise &&
                                    growth > limit && growth > moved[info][scope] / 2;
            if (change->is_regression)
                changes->verdict = USP_FAILED;
        }
    }
}

static void print_regression(const struct usp_changes *changes, uint32_t info, int scope,
                             const char *title, FILE *out)
{
    const struct usp_change *change = &changes->functions[info][scope];
    fprintf(out, "  %s: %s to %s", info ? title : "the total",
            usp_change_amount(changes, change->before).text,
            usp_change_amount(changes, change->after).text);
    if (info)
        fputs(scope == USP_SELF ? " itself" : " with its callees", out);
    if (change->before > 0)
        fprintf(out, ", %+.1f%%\n", 100 * usp_difference(change) / change->before);
    else
        fputs(", new\n", out);
}

/* Returns for each function whether nearly all its growth is one callee's regression. From malloc.
 */
static bool *find_mere_callers(const struct usp_changes *changes)
{
    const struct usp_call_tree *tree = &changes->comparison->trees[USP_AFTER];
    bool *is_mere_caller = usp_zalloc(arrlenu(tree->infos), sizeof *is_mere_caller);
    /* Going by first calls keeps the functions of a cycle from hiding each other. */
    USP_AUTO_FREE size_t *first_calls = usp_zalloc(arrlenu(tree->infos), sizeof *first_calls);
    for (size_t i = 1; i < arrlenu(tree->calls); i++) {
        uint32_t callee = tree->calls[i].info;
        uint32_t caller = tree->calls[tree->calls[i].parent].info;
        const struct usp_change *inner = &changes->functions[callee][USP_TOTAL];
        first_calls[callee] = first_calls[callee] ?: i;
        is_mere_caller[caller] |=
            inner->is_regression && first_calls[callee] > first_calls[caller] &&
            usp_difference(inner) > 0.9 * usp_difference(&changes->functions[caller][USP_TOTAL]);
    }
    return is_mere_caller;
}

/* Functions that grew themselves come before those that only call them. */
static void print_regressions(const struct usp_changes *changes, char **titles, FILE *out)
{
    fprintf(out, "Gate failed: these grew by more than %g%%, and by more than their noise:\n",
            100 * changes->options.fail_above);
    if (usp_whole_change(changes)->is_regression)
        print_regression(changes, 0, USP_TOTAL, NULL, out);
    USP_AUTO_FREE bool *is_mere_caller = find_mere_callers(changes);
    size_t count = 0;
    for (int scope = 0; scope < USP_SCOPE_COUNT; scope++) {
        uint32_t *ranking = usp_rank_changes(changes, scope);
        USP_EACH (info, ranking) {
            const struct usp_change *both = changes->functions[*info];
            bool is_known =
                scope == USP_TOTAL && (both[USP_SELF].is_regression || is_mere_caller[*info]);
            if (both[scope].is_regression && !is_known && count++ < MOST_NAMED)
                print_regression(changes, *info, scope, titles[*info], out);
        }
        arrfree(ranking);
    }
    if (count > MOST_NAMED)
        fprintf(out, "  and %zu more\n", count - MOST_NAMED);
}

/* Says what the gate would have missed, if that is more than it was asked to let pass. */
static void print_blind_spot(const struct usp_changes *changes, const struct usp_change *change,
                             const char *title, FILE *out)
{
    if (change->growth_noise <= changes->options.fail_above * change->before)
        return;
    bool lacks_samples = change->sampling_noise > change->growth_noise * M_SQRT1_2;
    fprintf(out, "  Growth below %.0f%% in %s (now %+.1f%%) could not have failed it: %s.\n",
            100 * change->growth_noise / change->before, title,
            100 * usp_difference(change) / change->before,
            lacks_samples ? "too few samples" : "the machine's noise");
}

/* Returns the function whose total is over the limit and closest to leaving its noise; or 0. */
static uint32_t nearest_miss(const struct usp_changes *changes)
{
    uint32_t nearest = 0;
    double best = 0;
    for (uint32_t info = 1; info < arrlenu(changes->comparison->trees->infos); info++) {
        const struct usp_change *change = &changes->functions[info][USP_TOTAL];
        double growth = usp_difference(change);
        if (matters(changes, info, USP_TOTAL) && change->before > 0 &&
            !usp_is_significant(change) && growth > changes->options.fail_above * change->before &&
            growth >= best * change->noise) {
            nearest = info;
            best = growth / change->noise;
        }
    }
    return nearest;
}

static void print_blind_spots(const struct usp_changes *changes, char **titles, FILE *out)
{
    uint32_t hottest = hottest_function(changes);
    uint32_t nearest = nearest_miss(changes);
    if (matters(changes, 0, USP_TOTAL))
        print_blind_spot(changes, usp_whole_change(changes), "the total", out);
    if (hottest)
        print_blind_spot(changes, &changes->functions[hottest][USP_SELF], titles[hottest], out);
    if (nearest && nearest != hottest)
        print_blind_spot(changes, &changes->functions[nearest][USP_TOTAL], titles[nearest], out);
}

char *usp_verdict_text(const struct usp_changes *changes)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    char **titles = usp_function_titles(changes->comparison->trees);
    double limit = 100 * changes->options.fail_above;
    if (changes->verdict == USP_FAILED)
        print_regressions(changes, titles, out);
    if (changes->verdict == USP_PASSED)
        fprintf(out, "Gate passed: nothing grew by more than both %g%% and its noise.\n", limit);
    if (changes->verdict == USP_INCONCLUSIVE)
        fprintf(out,
                "Gate inconclusive: too few samples to tell %g%% from chance; record for longer, "
                "or with a higher -F.\n",
                limit);
    if (changes->verdict != USP_FAILED)
        print_blind_spots(changes, titles, out);
    usp_function_titles_free(titles);
    fclose(out);
    return usp_allocated(text);
}
