#include "export/comparison_change.h"

#include <math.h>

/* The chance that sampling error makes any function of two equal runs seem to have grown. */
#define FALSE_ALARM_RATE 0.005
/*
 * The part of the machine's noise that strikes one function and not the rest: for a function that
 * runs in turns with the rest, and for one that runs at another time.
 */
#define INTERLEAVED_NOISE 0.4
#define SEPARATE_NOISE 0.9
/* A share below this that went unsampled may be an error of measurement. */
#define LEAST_LOSS 0.05

/* Sums over the samples of the functions whose self amount may be unchanged. */
struct steady {
    double amounts[USP_SIDE_COUNT];
};

struct judge {
    struct usp_changes *changes;
    const struct usp_call_tree *trees;
    size_t info_count;
    double factors[USP_SIDE_COUNT]; /* from a weight to the unit of a change */
    double machine_noise;
    struct steady (*steady)[USP_SCOPE_COUNT]; /* by info: those within the function */
    double unsteady_variance;                 /* traded with the other functions */
};

/* Of a difference between the sides. */
struct variance {
    double own;
    double traded;
    double least;
};

static const struct usp_estimate *estimate_of(const struct judge *judge, int side, uint32_t info,
                                              int scope)
{
    return &judge->changes->estimates[side].functions[info][scope];
}

static struct variance variance_of(const struct judge *judge, uint32_t info, int scope)
{
    struct variance sum = {0};
    const struct usp_estimates *estimates = judge->changes->estimates;
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        const struct usp_estimate *own = estimate_of(judge, side, info, scope);
        const struct usp_estimate *other = estimate_of(judge, !side, info, scope);
        double square = pow(judge->factors[side], 2);
        double traded = own->traded_variance * square;
        /* At a much lower frequency, a function has too few samples to show its own variance. */
        double coarseness = estimates[side].quantum * judge->factors[side] /
                            (estimates[!side].quantum * judge->factors[!side]);
        if (coarseness > 2)
            traded =
                fmax(traded, other->traded_variance * pow(judge->factors[!side], 2) * coarseness);
        sum.own += own->own_variance * square;
        sum.traded += traded;
        sum.least += pow(estimates[side].least_error, 2) * square;
    }
    return sum;
}

/*
 * Returns how many standard errors make a change. Many functions are tested at once, so they divide
 * the rate of false alarms among them by their shares: a weighted Bonferroni correction.
 */
static double critical_value(const struct judge *judge, const struct usp_change *change)
{
    const struct usp_change *whole = usp_whole_change(judge->changes);
    double share = (change->before + change->after) / (whole->before + whole->after);
    /* Solves rate = density(z) / z, which is close to the normal distribution's tail. */
    double exponent = -2 * log(FALSE_ALARM_RATE * share);
    double square = exponent;
    for (int i = 0; i < 3; i++)
        square = exponent - log(2 * M_PI * square);
    return sqrt(square);
}

/* Sets the noise as if nothing were known of the machine's drift. */
static void judge_alone(const struct judge *judge, uint32_t info, int scope)
{
    struct usp_change *change = &judge->changes->functions[info][scope];
    struct variance variance = variance_of(judge, info, scope);
    double mean = (change->before + change->after) / 2;
    double machine = judge->machine_noise * mean;
    if (judge->changes->options.compares_shares) {
        /* What all functions have in common cancels out of a share. */
        double share = mean / 100;
        double others = fmax(variance_of(judge, 0, USP_TOTAL).own - variance.own, 0);
        variance.own = pow(1 - share, 2) * variance.own + pow(share, 2) * others;
        machine *= SEPARATE_NOISE * (1 - share);
    }
    change->sampling_noise =
        critical_value(judge, change) * sqrt(variance.own + variance.traded + variance.least);
    change->noise = change->growth_noise = hypot(change->sampling_noise, machine);
}

static void find_steady_functions(struct judge *judge)
{
    struct usp_change(*functions)[USP_SCOPE_COUNT] = judge->changes->functions;
    struct usp_stack_functions stack = {0};
    for (uint32_t call = 0; call < arrlenu(judge->trees->calls); call++) {
        uint32_t own = judge->trees->calls[call].info;
        if (usp_is_significant(&functions[own][USP_SELF]) ||
            !(judge->trees[USP_BEFORE].calls[call].self ||
              judge->trees[USP_AFTER].calls[call].self))
            continue;
        usp_list_stack_functions(&stack, judge->trees, call);
        for (int side = 0; side < USP_SIDE_COUNT; side++) {
            double amount = (double)judge->trees[side].calls[call].self_weight;
            judge->steady[own][USP_SELF].amounts[side] += amount;
            USP_EACH (info, stack.infos)
                judge->steady[*info][USP_TOTAL].amounts[side] += amount;
        }
    }
    usp_stack_functions_deinit(&stack);
    for (uint32_t info = 0; info < judge->info_count; info++)
        if (usp_is_significant(&functions[info][USP_SELF]))
            judge->unsteady_variance += variance_of(judge, info, USP_SELF).traded;
}

/*
 * Uses the steady functions outside this one as a control variate for the machine's drift. They
 * have sampling errors of their own, so their drift gets the weight that leaves the least noise.
 */
static void discount_drift(const struct judge *judge, uint32_t info, int scope)
{
    struct usp_change *change = &judge->changes->functions[info][scope];
    double rest[USP_SIDE_COUNT];
    double separation = 0;
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        rest[side] =
            judge->steady[0][USP_TOTAL].amounts[side] - judge->steady[info][scope].amounts[side];
        separation = fmax(separation, estimate_of(judge, side, info, scope)->separation);
    }
    if (rest[USP_BEFORE] <= 0 || rest[USP_AFTER] <= 0)
        return;
    double mean = (change->before + change->after) / 2;
    double ratio = 2 * mean / (rest[USP_BEFORE] + rest[USP_AFTER]);
    struct variance own = variance_of(judge, info, scope);
    double rest_variance = fmax(variance_of(judge, 0, USP_TOTAL).own - own.own, 0) + own.traded +
                           own.least + judge->unsteady_variance;
    /* These are squares of noise. A sample that this function gains, the rest has lost. */
    double z_square = pow(critical_value(judge, change), 2);
    double control = z_square * rest_variance * ratio * ratio;
    double opposed = z_square * own.traded * ratio;
    double specific = INTERLEAVED_NOISE + (SEPARATE_NOISE - INTERLEAVED_NOISE) * separation;
    double common = pow(judge->machine_noise * mean, 2) * (1 - specific * specific);
    double weight = fmax(common - opposed, 0) / (common + control);
    double noise = sqrt(fmax(pow(change->noise, 2) - weight * (common - opposed), 0));
    double drift = weight * (rest[USP_AFTER] - rest[USP_BEFORE]) * ratio;
    /* That the rest has shrunk is no proof that this function has grown. */
    double least = 0.6 * noise;
    change->growth_noise = fmax(noise + drift, least);
    change->noise = usp_difference(change) < 0 ? fmax(noise - drift, least) : change->growth_noise;
}

/* The whole has changed if functions that have changed make up most of its difference. */
static void explain_whole(const struct judge *judge)
{
    struct usp_change(*functions)[USP_SCOPE_COUNT] = judge->changes->functions;
    struct usp_change *whole = &functions[0][USP_TOTAL];
    double explained = 0;
    double noise = 0;
    for (uint32_t info = 0; info < judge->info_count; info++) {
        if (!usp_is_significant(&functions[info][USP_SELF]))
            continue;
        explained += usp_difference(&functions[info][USP_SELF]);
        noise = hypot(noise, functions[info][USP_SELF].noise);
    }
    double unexplained = fabs(usp_difference(whole) - explained);
    if (unexplained < fabs(usp_difference(whole)) / 2)
        whole->noise = fmin(whole->noise, hypot(fmax(whole->sampling_noise, noise), unexplained));
}

static double unsampled_share(const struct usp_profile *profile)
{
    double taken = (double)profile->sample_count + (double)profile->filtered_count;
    double lost = (double)profile->lost_count / (taken + (double)profile->lost_count);
    double missed =
        profile->cpu_ns ? 1 - (double)profile->sampled_cpu_ns / (double)profile->cpu_ns : 0;
    return fmax(lost, missed < LEAST_LOSS ? 0 : missed);
}

/* Returns by what fraction the amounts differ merely because one side lacks more of its samples. */
static double difference_in_losses(const struct usp_comparison *comparison)
{
    double before = 1 - unsampled_share(comparison->profiles[USP_BEFORE]);
    double after = 1 - unsampled_share(comparison->profiles[USP_AFTER]);
    return before == after ? 0 : 2 * fabs(after - before) / (after + before);
}

static void judge_all(struct judge *judge, void (*step)(const struct judge *, uint32_t, int))
{
    for (uint32_t info = 0; info < judge->info_count; info++) {
        for (int scope = 0; scope < USP_SCOPE_COUNT; scope++) {
            const struct usp_change *change = &judge->changes->functions[info][scope];
            if (change->before + change->after > 0)
                step(judge, info, scope);
        }
    }
}

/* How long threads wait for a CPU depends on what else the machine runs. */
static void discount_queueing(const struct judge *judge, uint32_t info, int scope)
{
    struct usp_change *change = &judge->changes->functions[info][scope];
    double more = estimate_of(judge, USP_AFTER, info, scope)->queued * judge->factors[USP_AFTER] -
                  estimate_of(judge, USP_BEFORE, info, scope)->queued * judge->factors[USP_BEFORE];
    change->growth_noise += fmax(more, 0);
    change->noise += fmax(usp_difference(change) < 0 ? -more : more, 0);
}

void usp_changes_init(struct usp_changes *changes, const struct usp_comparison *comparison,
                      const struct usp_change_options *options)
{
    size_t info_count = arrlenu(comparison->trees->infos);
    *changes =
        (struct usp_changes){.comparison = comparison,
                             .options = *options,
                             .functions = usp_zalloc(info_count, sizeof *changes->functions)};
    struct judge judge = {
        .changes = changes,
        .trees = comparison->trees,
        .info_count = info_count,
        .machine_noise = options->machine_noise +
                         (options->compares_shares ? 0 : difference_in_losses(comparison)),
        .steady = usp_zalloc(info_count, sizeof *judge.steady),
    };
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        changes->estimates[side] = usp_estimate_functions(comparison, side);
        double whole = estimate_of(&judge, side, 0, USP_TOTAL)->amount;
        judge.factors[side] = options->compares_shares ? 100 / whole : 1;
        for (uint32_t info = 0; info < info_count; info++) {
            for (int scope = 0; scope < USP_SCOPE_COUNT; scope++) {
                struct usp_change *change = &changes->functions[info][scope];
                double amount = estimate_of(&judge, side, info, scope)->amount;
                *(side == USP_BEFORE ? &change->before : &change->after) =
                    options->compares_shares ? 100 * amount / whole : amount;
            }
        }
    }
    judge_all(&judge, judge_alone);
    /* A slower machine does not make a thread sleep longer, so waits show nothing of its drift. */
    if (!options->compares_shares && usp_value_is_periodic(&comparison->type) &&
        strcmp(comparison->type.name, "wall") != 0) {
        find_steady_functions(&judge);
        judge_all(&judge, discount_drift);
    }
    judge_all(&judge, discount_queueing);
    explain_whole(&judge);
    free(judge.steady);
}

void usp_changes_deinit(struct usp_changes *changes)
{
    free(changes->functions);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        free(changes->estimates[side].functions);
}

struct rank {
    double size;
    const char *name;
    uint32_t info;
};

static int largest_first(const void *left, const void *right)
{
    const struct rank *a = left;
    const struct rank *b = right;
    return USP_ORDER(b->size, a->size) ?: strcmp(a->name, b->name) ?: USP_ORDER(a->info, b->info);
}

uint32_t *usp_rank_changes(const struct usp_changes *changes, enum usp_scope scope)
{
    const struct usp_call_info *infos = changes->comparison->trees->infos;
    struct rank *ranks = NULL;
    for (uint32_t info = 0; info < arrlenu(infos); info++) {
        const struct usp_change *both = changes->functions[info];
        if (usp_is_function(changes, info) && both[USP_TOTAL].before + both[USP_TOTAL].after > 0)
            arrput(ranks,
                   ((struct rank){fabs(usp_difference(&both[scope])), infos[info].name, info}));
    }
    USP_SORT(ranks, largest_first);
    uint32_t *ranking = NULL;
    USP_EACH (rank, ranks)
        arrput(ranking, rank->info);
    arrfree(ranks);
    return ranking;
}

struct usp_amount usp_change_amount(const struct usp_changes *changes, double amount)
{
    if (!changes->options.compares_shares)
        return usp_amount_of(&changes->comparison->type,
                             amount < 0x1p64 ? (uint64_t)amount : UINT64_MAX);
    struct usp_amount share;
    snprintf(share.text, sizeof share.text, "%.2f%%", amount);
    return share;
}
