#include "export/comparison_error.h"

#include "base/clock.h"
#include "base/search.h"
#include "profile/waits.h"

#include <math.h>

enum {
    PARTS = 16,           /* of the sequence of ticks, to find out where a function runs */
    LEAST_STRETCHES = 16, /* for their regularity to be measured */
    /* Folded counts that are all multiples of this or more are sums of periods. */
    LEAST_PERIOD = 1000,
    LEAST_SINGLE_SAMPLES = 3,
    HEAP_SAMPLE_BYTES = 512 << 10, /* the default of Go and of jemalloc */
    JITTER_NS = 2 * USP_NS_PER_MS, /* by which the scheduler and interrupts move any time */
};

enum nature {
    DRAWN,  /* taken by chance, in no useful order */
    TICK,   /* of a timer or counter */
    WAIT,   /* measured from start to end */
    QUEUED, /* a wait for a CPU */
};

struct tick {
    uint64_t key; /* to sort by: its time, and later its thread */
    uint64_t time_ns;
    double value;
    uint32_t leaf;
};

/* Sums over the samples whose innermost call is the same. */
struct leaf {
    double variance;
    double queued;
    double wait_count, wait_sum, wait_squares;
};

/* A stretch is a series of consecutive ticks in one function. A pause lies between two of them. */
struct stretches {
    double count;
    double ticks;
    double squares;    /* of the ticks' values */
    double start, end; /* of the latest, as positions among all ticks */
    double last_length, last_pause;
    double length_steps, pause_steps; /* sums of the squares of successive differences */
    float parts[PARTS];
};

struct estimator {
    const struct usp_profile *profile;
    const struct usp_call_tree *tree;
    double scale;
    struct leaf *leaves; /* by call */
    struct tick *ticks;  /* stb_ds array */
    struct usp_stack_functions stack;
    struct usp_estimates result;
};

void usp_list_stack_functions(struct usp_stack_functions *list, const struct usp_call_tree *tree,
                              uint32_t call)
{
    if (!list->is_listed)
        list->is_listed = usp_zalloc(arrlenu(tree->infos), sizeof *list->is_listed);
    USP_EACH (info, list->infos)
        list->is_listed[*info] = false;
    USP_CLEAR(list->infos);
    for (; call; call = tree->calls[call].parent) {
        uint32_t info = tree->calls[call].info;
        if (!list->is_listed[info])
            arrput(list->infos, info);
        list->is_listed[info] = true;
    }
    arrput(list->infos, 0);
}

void usp_stack_functions_deinit(struct usp_stack_functions *list)
{
    arrfree(list->infos);
    free(list->is_listed);
}

static enum nature nature_of(const struct usp_profile *profile, const struct usp_sample *sample)
{
    const struct usp_trace *trace = &profile->traces[sample->trace];
    const struct usp_value_type *type = &profile->value_types[trace->type];
    const char *wait = usp_label_value(profile, trace->labels, USP_LABEL_WAIT);
    if (wait && !strcmp(wait, usp_wait_kind_name(USP_WAIT_CPU)))
        return QUEUED;
    if (usp_value_is_periodic(type))
        return sample->time_ns ? TICK : DRAWN;
    if (!usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return DRAWN;
    if (!wait && strcmp(type->event, USP_EVENT_OFF_CPU) != 0)
        return sample->time_ns ? TICK : DRAWN;
    /* A short wait that was drawn from many stands for more than its own length. */
    return sample->duration_ns && sample->value > sample->duration_ns ? DRAWN : WAIT;
}

static void add_wait(struct leaf *leaf, double length)
{
    leaf->wait_count += length > 0;
    leaf->wait_sum += length;
    leaf->wait_squares += length * length;
}

/* The samples must be in the order of time, so that the slices of a long wait can be joined. */
static void classify_samples(struct estimator *estimator)
{
    const struct usp_profile *profile = estimator->profile;
    USP_AUTO_FREE struct {
        uint64_t end_ns;
        double length;
    } *waits = usp_zalloc(arrlenu(profile->traces), sizeof *waits);
    USP_EACH (sample, profile->samples) {
        uint32_t call = estimator->tree->leaves[sample->trace];
        struct leaf *leaf = &estimator->leaves[call];
        double value = (double)USP_MAX(sample->value, 1) * estimator->scale;
        enum nature nature = nature_of(profile, sample);
        if (nature == TICK)
            arrput(estimator->ticks, ((struct tick){(uint32_t)profile->traces[sample->trace].tid,
                                                    sample->time_ns, value, call}));
        leaf->variance += nature == DRAWN ? value * value : 0;
        leaf->queued += nature == QUEUED ? value : 0;
        if (nature != WAIT)
            continue;
        if (sample->time_ns - sample->value != waits[sample->trace].end_ns) {
            add_wait(leaf, waits[sample->trace].length);
            waits[sample->trace].length = 0;
        }
        waits[sample->trace].length += value;
        waits[sample->trace].end_ns = sample->time_ns;
    }
    for (size_t i = 0; i < arrlenu(profile->traces); i++)
        add_wait(&estimator->leaves[estimator->tree->leaves[i]], waits[i].length);
}

/* For a counter, whose values are not times: how far apart a busy thread's ticks are. */
static double usual_spacing_ns(const struct tick *ticks)
{
    uint64_t *spacings = NULL;
    for (size_t i = 1; i < arrlenu(ticks); i++)
        if (ticks[i].key == ticks[i - 1].key)
            arrput(spacings, ticks[i].time_ns - ticks[i - 1].time_ns);
    USP_SORT_BY_START(spacings);
    double spacing_ns = spacings ? (double)spacings[arrlenu(spacings) / 4] : 0;
    arrfree(spacings);
    return spacing_ns;
}

/*
 * A thread that runs for less than a period at a time is hit by chance, and its ticks stand alone.
 * The longer a burst of ticks is, the more exactly it measures how long the thread ran.
 */
static void add_errors_of_bursts(struct estimator *estimator, bool values_are_times)
{
    const struct tick *ticks = estimator->ticks;
    double spacing_ns = values_are_times ? 0 : usual_spacing_ns(ticks);
    for (size_t start = 0, end = 1; start < arrlenu(ticks); end++) {
        if (end < arrlenu(ticks) && ticks[end].key == ticks[start].key &&
            (double)(ticks[end].time_ns - ticks[end - 1].time_ns) <
                1.5 * (values_are_times ? ticks[end].value : spacing_ns))
            continue;
        for (double length = (double)(end - start); start < end; start++)
            estimator->leaves[ticks[start].leaf].variance += pow(ticks[start].value / length, 2);
    }
}

static void add_tick(struct stretches *stretches, double position, size_t part, double value)
{
    if (!stretches->count || position > stretches->end) {
        double length = stretches->end - stretches->start;
        double pause = position - stretches->end;
        if (stretches->count >= 2) {
            stretches->length_steps += pow(length - stretches->last_length, 2);
            stretches->pause_steps += pow(pause - stretches->last_pause, 2);
        }
        stretches->last_length = length;
        stretches->last_pause = pause;
        stretches->start = position;
        stretches->count++;
    }
    stretches->end = position + 1;
    stretches->ticks++;
    stretches->squares += value * value;
    stretches->parts[part]++;
}

/*
 * Returns the variance of a function's number of ticks. A stretch may be one tick off. Many
 * stretches are an alternating renewal process, whose variance follows from how much their lengths
 * and pauses vary: a little in a regular loop, and as for a binomial count if ticks are
 * independent.
 */
static double variance_of_ticks(const struct stretches *stretches, double tick_count)
{
    double share = stretches->ticks / tick_count;
    double binomial = stretches->ticks * (1 - share);
    if (stretches->count < LEAST_STRETCHES)
        return fmin(stretches->count, binomial);
    double renewal =
        (pow(1 - share, 2) * stretches->length_steps + pow(share, 2) * stretches->pause_steps) / 2;
    /* The estimate is itself uncertain, so its upper confidence bound is used. */
    double bound = renewal * (1 + 12 / sqrt(stretches->count));
    return fmin(fmax(bound, stretches->count / 4), binomial);
}

/* Returns the total variation distance between where a function runs and where the rest does. */
static double separation_of(const struct stretches *own, const struct stretches *all)
{
    double rest = all->ticks - own->ticks;
    double distance = 0;
    for (int i = 0; i < PARTS && rest > 0; i++)
        distance += fabs(own->parts[i] / own->ticks - (all->parts[i] - own->parts[i]) / rest) / 2;
    return distance;
}

/* Walking the tree for each tick would be slow, so each leaf's functions are listed once. */
static void follow_ticks(struct estimator *estimator, struct stretches (*all)[USP_SCOPE_COUNT])
{
    USP_AUTO_FREE struct usp_range *lists =
        usp_zalloc(arrlenu(estimator->tree->calls), sizeof *lists);
    uint32_t *infos = NULL;
    size_t tick_count = arrlenu(estimator->ticks);
    for (size_t i = 0; i < tick_count; i++) {
        const struct tick *tick = &estimator->ticks[i];
        struct usp_range *list = &lists[tick->leaf];
        if (!list->end) {
            usp_list_stack_functions(&estimator->stack, estimator->tree, tick->leaf);
            list->start = arrlenu(infos);
            USP_EACH (info, estimator->stack.infos)
                arrput(infos, *info);
            list->end = arrlenu(infos);
        }
        size_t part = i * PARTS / tick_count;
        add_tick(&all[estimator->tree->calls[tick->leaf].info][USP_SELF], (double)i, part,
                 tick->value);
        for (size_t at = list->start; infos && at < list->end; at++)
            add_tick(&all[infos[at]][USP_TOTAL], (double)i, part, tick->value);
    }
    arrfree(infos);
}

static void add_errors_of_stretches(struct estimator *estimator)
{
    size_t info_count = arrlenu(estimator->tree->infos);
    size_t tick_count = arrlenu(estimator->ticks);
    USP_AUTO_FREE struct stretches(*all)[USP_SCOPE_COUNT] = usp_zalloc(info_count, sizeof *all);
    follow_ticks(estimator, all);
    for (size_t info = 0; info < info_count; info++) {
        for (int scope = 0; scope < USP_SCOPE_COUNT; scope++) {
            const struct stretches *own = &all[info][scope];
            struct usp_estimate *estimate = &estimator->result.functions[info][scope];
            if (!own->ticks)
                continue;
            estimate->traded_variance =
                variance_of_ticks(own, (double)tick_count) * own->squares / own->ticks;
            estimate->separation = separation_of(own, &all[0][USP_TOTAL]);
        }
    }
}

/*
 * Returns what one sample adds to a folded count. That is 1, unless the counts are sums of a fixed
 * period, as stackcollapse-perf.pl writes them.
 */
static uint64_t period_in_counts(const struct usp_profile *profile)
{
    uint64_t divisor = 0;
    USP_EACH (trace, profile->traces) {
        for (uint64_t other = trace->count; other;) {
            uint64_t remainder = divisor % other;
            divisor = other;
            other = remainder;
        }
    }
    size_t single_count = 0;
    USP_EACH (trace, profile->traces)
        single_count += trace->count == divisor;
    return divisor >= LEAST_PERIOD && single_count >= LEAST_SINGLE_SAMPLES ? divisor : 1;
}

static void add_leaf(struct usp_estimate *estimate, const struct usp_call *call,
                     const struct leaf *leaf)
{
    estimate->amount += (double)call->self_weight;
    estimate->samples += (double)call->self;
    estimate->queued += leaf->queued;
    estimate->own_variance += leaf->variance;
    /* Waits have no sampling error, but vary between runs as they vary among themselves. */
    if (leaf->wait_count > 1)
        estimate->own_variance +=
            fmax(leaf->wait_count * leaf->wait_squares - pow(leaf->wait_sum, 2), 0) /
            (leaf->wait_count - 1);
}

static void add_leaves(struct estimator *estimator)
{
    const struct usp_call_tree *tree = estimator->tree;
    struct usp_estimate(*functions)[USP_SCOPE_COUNT] = estimator->result.functions;
    for (uint32_t i = 0; i < arrlenu(tree->calls); i++) {
        const struct usp_call *call = &tree->calls[i];
        if (!call->self)
            continue;
        usp_list_stack_functions(&estimator->stack, tree, i);
        add_leaf(&functions[call->info][USP_SELF], call, &estimator->leaves[i]);
        USP_EACH (info, estimator->stack.infos)
            add_leaf(&functions[*info][USP_TOTAL], call, &estimator->leaves[i]);
    }
}

static void follow_samples(struct estimator *estimator, const struct usp_value_type *type)
{
    bool is_time = usp_value_has_unit(type, USP_UNIT_NANOSECONDS);
    classify_samples(estimator);
    USP_SORT_BY_START(estimator->ticks);
    add_errors_of_bursts(estimator, is_time);
    add_errors_of_stretches(estimator);
    /* The average of waits that were measured says nothing of how exact they are. */
    if (is_time && !usp_value_is_periodic(type))
        estimator->result.quantum = JITTER_NS;
}

/*
 * A pprof file has one sum for each stack, and may not say of how many samples. This returns the
 * most that a sample is then taken to stand for.
 */
static double largest_sample(const struct usp_value_type *type)
{
    if (usp_value_is_periodic(type))
        return INFINITY;
    if (usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return USP_NS_PER_MS;
    if (usp_value_has_unit(type, USP_UNIT_BYTES))
        return HEAP_SAMPLE_BYTES;
    /* One sample of a heap may stand for any number of objects. */
    return strstr(type->event, "_objects") ? INFINITY : 1;
}

static void take_for_independent(struct estimator *estimator, const struct usp_value_type *type)
{
    double period = (double)period_in_counts(estimator->profile);
    double largest = largest_sample(type);
    estimator->result.quantum = fmin(estimator->result.quantum * period, largest);
    for (size_t i = 0; i < arrlenu(estimator->tree->calls); i++) {
        const struct usp_call *call = &estimator->tree->calls[i];
        double weight = (double)call->self_weight;
        if (call->self)
            estimator->leaves[i].variance =
                weight * fmin(weight * period / (double)call->self, largest);
    }
}

/* The comparison's type may be that of the other side. */
static const struct usp_value_type *own_type(const struct usp_profile *profile)
{
    USP_EACH (trace, profile->traces)
        if (trace->count)
            return &profile->value_types[trace->type];
    return profile->value_types;
}

struct usp_estimates usp_estimate_functions(const struct usp_comparison *comparison,
                                            enum usp_side side)
{
    struct usp_profile *profile = comparison->profiles[side];
    const struct usp_call_tree *tree = &comparison->trees[side];
    struct estimator estimator = {
        .profile = profile,
        .tree = tree,
        .scale = (double)comparison->scales[side],
        .leaves = usp_zalloc(arrlenu(tree->calls), sizeof *estimator.leaves),
        .result = {.functions =
                       usp_zalloc(arrlenu(tree->infos), sizeof *estimator.result.functions),
                   .quantum = (double)tree->calls->total_weight / (double)tree->calls->total},
    };
    USP_SORT_BY_START(profile->samples);
    if (arrlenu(profile->samples) == tree->calls->total)
        follow_samples(&estimator, own_type(profile));
    else
        take_for_independent(&estimator, own_type(profile));
    add_leaves(&estimator);
    bool is_time = usp_value_has_unit(&comparison->type, USP_UNIT_NANOSECONDS);
    estimator.result.least_error = fmax(estimator.result.quantum, is_time ? JITTER_NS : 0);
    free(estimator.leaves);
    arrfree(estimator.ticks);
    usp_stack_functions_deinit(&estimator.stack);
    return estimator.result;
}
