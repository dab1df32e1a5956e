#include "runtime/hotspot/freshness.h"

#include "base/clock.h"

enum {
    /* How long nothing is assumed to have been freed, when a counter cannot be watched. */
    ASSUMED_QUIET_NS = 100000000,
    QUIET_PER_ASSUMED = 10,
    LAST_WITH_SUDDEN_FREEING = 16,
    FIRST_WITHOUT_SWEEPER = 20,
    FIRST_GC_EPOCH = 2,
    MOST_COUNTER_BYTES = 2 << 20,
};

/* Returns the address of one of jstat's counters, or 0. -XX:-UsePerfData removes them. */
static uint64_t find_counter(const struct usp_jvm *jvm, const char *name)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t start = usp_jvm_read(jvm, 0, layout->counters);
    struct usp_range all = {start, start + usp_jvm_read(jvm, start, layout->counters_size)};
    struct usp_bytes copy = usp_remote_copy(jvm->remote, all, MOST_COUNTER_BYTES);
    uint64_t address = 0;
    uint64_t size = 1;
    for (uint64_t at = usp_jvm_pick(copy, layout->counters_first); size && at < copy.size;
         at += size) {
        struct usp_bytes entry = usp_bytes_from(copy, at);
        struct usp_cursor text = usp_cursor_at(entry, usp_jvm_pick(entry, layout->counter_name));
        if (!strcmp(usp_read_string(&text), name))
            address = start + at + usp_jvm_pick(entry, layout->counter_value);
        size = (uint32_t)usp_jvm_pick(entry, layout->counter_size);
    }
    free((void *)copy.data);
    return address;
}

static bool has_redefined(struct usp_jvm_freshness *freshness, uint32_t mark)
{
    if (!mark || mark == freshness->redefinition_mark)
        return false;
    freshness->redefinition_mark = mark;
    freshness->redefined_at_ns = usp_now_ns();
    return true;
}

static bool is_collecting(const struct usp_jvm_counter *counter)
{
    return counter->is_odd_in_pass && counter->value % 2;
}

/* A collection that has only started has let no other code take an address. */
static unsigned harmless_steps(const struct usp_jvm_counter *counter)
{
    return counter->harmless_steps + is_collecting(counter);
}

/* Takes in the counter's value at `at_ns` or later. Returns whether it has risen. */
static bool note_value(struct usp_jvm_counter *counter, uint32_t value, bool has_extra_step,
                       uint64_t at_ns)
{
    uint32_t steps = (counter->address ? value - counter->value : 0) + has_extra_step;
    uint64_t *reached_at_ns = counter->reached_at_ns;
    for (size_t i = USP_COUNT(counter->reached_at_ns); steps && i-- > 0;)
        reached_at_ns[i] = i < steps ? usp_now_ns() : reached_at_ns[i - steps];
    counter->value = value;
    counter->quiet_since_ns =
        USP_MAX(counter->quiet_since_ns, reached_at_ns[harmless_steps(counter)]);
    if (!counter->address)
        counter->quiet_since_ns = USP_MAX(counter->quiet_since_ns, at_ns - ASSUMED_QUIET_NS);
    counter->read_at_ns = at_ns;
    return steps;
}

/* Returns whether the counter has risen. */
static bool read_counter(struct usp_jvm *jvm, struct usp_jvm_counter *counter)
{
    uint64_t before_ns = usp_now_ns();
    uint32_t value;
    uint64_t address = counter->address ?: jvm->layout.version.at;
    if (usp_remote_bytes(jvm->remote, address, sizeof value, &value).size < sizeof value) {
        jvm->freshness.is_gone = true;
        return false;
    }
    bool is_redefined =
        counter == &jvm->freshness.classes &&
        has_redefined(&jvm->freshness,
                      (uint32_t)usp_jvm_read(jvm, 0, jvm->layout.redefinition_mark));
    return note_value(counter, value, is_redefined, before_ns);
}

/* The steps so far are dated now, as any others are when first seen. */
static void start_watching(struct usp_jvm *jvm, struct usp_jvm_counter *counter, uint64_t address,
                           uint32_t first_value)
{
    counter->address = address;
    counter->value = first_value;
    read_counter(jvm, counter);
}

/*
 * The sweeper frees a method in the third pass after it last saw the method on a stack. JDK 11
 * takes one pass less for a method compiled for a loop (OSR). From JDK 20 a garbage collection
 * frees code, and raises the counter at both its start and its end.
 */
static unsigned harmless_sweeps(unsigned release)
{
    return release == 8 || release == 17 ? 2 : 1;
}

/*
 * With no count of unloaded classes, count collections: only they unload, though few do. A JVM that
 * is starting may have no heap yet, and engines take a config only once, so it waits for that.
 */
static void settle_counters(struct usp_jvm *jvm)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    if (!freshness->classes.address && jvm->layout.heap_collections.size) {
        uint64_t heap = usp_jvm_read(jvm, 0, jvm->layout.java_heap);
        if (!heap)
            return;
        start_watching(jvm, &freshness->classes, heap + jvm->layout.heap_collections.at, 0);
    }
    freshness->config = (struct usp_capture_config){
        .kind = freshness->code.address ? USP_CAPTURE_HOTSPOT : USP_CAPTURE_NONE,
        .hotspot = {freshness->code.address, freshness->classes.address,
                    jvm->layout.redefinition_mark.at}};
}

void usp_jvm_freshness_init(struct usp_jvm *jvm)
{
    jvm->freshness.code.harmless_steps = harmless_sweeps(jvm->layout.release);
    jvm->freshness.code.is_odd_in_pass = jvm->layout.release >= FIRST_WITHOUT_SWEEPER;
    start_watching(jvm, &jvm->freshness.code, jvm->layout.code_sweeps.at,
                   jvm->layout.release >= FIRST_WITHOUT_SWEEPER ? FIRST_GC_EPOCH : 0);
    start_watching(jvm, &jvm->freshness.classes, find_counter(jvm, "java.cls.unloadedClasses"), 0);
    jvm->runtime->config = &jvm->freshness.config;
    settle_counters(jvm);
}

void usp_jvm_freshness_begin_walk(struct usp_jvm *jvm, const struct usp_moment *moment)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    freshness->is_still = usp_moment_is_still(moment);
    freshness->sample_ns = freshness->is_still ? usp_now_ns() : moment->time_ns;
    freshness->counts = moment->capture.count == 1 ? moment->capture.frames : NULL;
    freshness->is_gone = freshness->has_read_new = false;
    if (!freshness->classes.address)
        settle_counters(jvm);
}

/*
 * Whether an unloading may have freed code. Older sweepers free a method that was compiled for a
 * loop (OSR) in the pass that is under way, so their counter need not rise at all.
 */
static bool unloading_matters(const struct usp_jvm *jvm, bool has_code_counter_risen)
{
    return has_code_counter_risen || jvm->layout.release <= LAST_WITH_SUDDEN_FREEING;
}

/*
 * Call this after trying to read both counters. The code that depends on an unloaded class is freed
 * with no harmless steps.
 */
static void allow_for_unloading(struct usp_jvm_freshness *freshness)
{
    struct usp_jvm_counter *code = &freshness->code;
    bool is_known = freshness->classes.read_at_ns >= code->read_at_ns;
    code->quiet_since_ns =
        USP_MAX(code->quiet_since_ns, is_known ? freshness->classes.quiet_since_ns : usp_now_ns());
}

static void look_at(struct usp_jvm *jvm, struct usp_jvm_counter *counter)
{
    struct usp_jvm_counter *classes = &jvm->freshness.classes;
    bool has_risen = read_counter(jvm, counter);
    if (counter == classes || !unloading_matters(jvm, has_risen))
        return;
    read_counter(jvm, classes);
    allow_for_unloading(&jvm->freshness);
}

void usp_jvm_freshness_watch(struct usp_jvm *jvm, uint64_t sample_ns)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    if (freshness->code.address && freshness->code.read_at_ns < sample_ns)
        look_at(jvm, &freshness->code);
    if (freshness->classes.address && freshness->classes.read_at_ns < sample_ns)
        look_at(jvm, &freshness->classes);
}

/*
 * A step is dated when it is first seen, which may be after a sample that it came before. Counts
 * that were captured with the sample tell exactly. The counter must have just been read.
 */
static bool is_quiet_since_capture(struct usp_jvm *jvm, const struct usp_jvm_counter *counter)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    if (!freshness->counts)
        return false;
    if (counter == &freshness->code) {
        uint32_t steps = counter->value - freshness->counts->fingerprint;
        if (!unloading_matters(jvm, steps) || steps > harmless_steps(counter))
            return !steps && !freshness->is_gone;
        read_counter(jvm, &freshness->classes);
    }
    return freshness->config.hotspot.class_counter && !freshness->is_gone &&
           freshness->classes.value == freshness->counts->position &&
           freshness->redefined_at_ns < freshness->sample_ns;
}

struct usp_jvm_age usp_jvm_age_of_new(struct usp_jvm *jvm, struct usp_jvm_counter *counter)
{
    look_at(jvm, counter);
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    freshness->has_read_new = true;
    /* If the JVM has just ended, nothing tells what it did between the sample and this read. */
    uint64_t since_ns = freshness->is_gone ? usp_now_ns() : counter->quiet_since_ns;
    if (since_ns > freshness->sample_ns &&
        (freshness->is_still || is_quiet_since_capture(jvm, counter)))
        since_ns = freshness->sample_ns;
    return (struct usp_jvm_age){since_ns, freshness->sample_ns};
}

/* Once the JVM has ended, the counts that were captured with the sample stand for a reading. */
static void take_captured_counts(struct usp_jvm *jvm)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    const struct usp_captured_frame *counts = freshness->counts;
    struct usp_jvm_counter *classes = &freshness->classes;
    struct usp_jvm_counter *code = &freshness->code;
    uint64_t sample_ns = freshness->sample_ns;
    if (freshness->config.hotspot.class_counter && classes->read_at_ns < sample_ns)
        note_value(classes, counts->position, has_redefined(freshness, (uint32_t)counts->code),
                   sample_ns);
    if (code->read_at_ns < sample_ns &&
        unloading_matters(jvm, note_value(code, counts->fingerprint, false, sample_ns)))
        allow_for_unloading(freshness);
}

/*
 * How long after its last reading the counter is assumed not to have changed. A counter that has
 * just changed is likely to change again.
 */
static uint64_t assumed_still_ns(const struct usp_jvm_counter *counter)
{
    uint64_t quiet_ns = counter->read_at_ns - USP_MIN(counter->quiet_since_ns, counter->read_at_ns);
    return USP_MIN(quiet_ns / QUIET_PER_ASSUMED, ASSUMED_QUIET_NS);
}

bool usp_jvm_is_unchanged(struct usp_jvm *jvm, struct usp_jvm_counter *counter,
                          struct usp_jvm_age age, bool is_permanent)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    if (counter->read_at_ns < freshness->sample_ns && !freshness->is_gone)
        look_at(jvm, counter);
    if (freshness->is_gone && freshness->counts)
        take_captured_counts(jvm);
    if (age.seen_ns == freshness->sample_ns)
        return true;
    if (!freshness->is_gone)
        return age.seen_ns >= counter->quiet_since_ns && counter->address;
    /* Only a redefinition frees a method of a permanent class. */
    bool survives_unloading =
        is_permanent && counter == &freshness->classes && jvm->layout.redefinition_mark.at;
    if (age.seen_ns < (survives_unloading ? freshness->redefined_at_ns : counter->quiet_since_ns))
        return false;
    /* One collection can unload a class, and the very next class to be loaded takes its place. */
    return freshness->sample_ns <=
           counter->read_at_ns + (is_permanent ? assumed_still_ns(counter) : 0);
}

enum usp_end usp_jvm_late_read_end(struct usp_jvm *jvm, struct usp_jvm_counter *counter)
{
    struct usp_jvm_age age = usp_jvm_age_of_new(jvm, counter);
    /* A pass that is under way may have freed code, though nothing can be in its place yet. */
    unsigned steps_back = is_collecting(counter) ? 0 : counter->harmless_steps;
    if (!jvm->freshness.is_still)
        age.since_ns = USP_MAX(age.since_ns, counter->reached_at_ns[steps_back]);
    return jvm->freshness.is_gone       ? USP_END_PROCESS_GONE
           : age.seen_ns < age.since_ns ? USP_END_CODE_REPLACED
                                        : USP_END_NOT_YET;
}
