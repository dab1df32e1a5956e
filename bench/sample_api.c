/*
 * usage: sample_api COMMAND...
 * Samples a command, then unwinds the samples with the public API and with each form of libdw's
 * unwinder. Prints a JSON object for each form.
 */
#include "libdw_unwinder.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LARGEST_STACK = 65528,
    MOST_SAMPLES = 20000,
    RING_SIZE = 512 << 10,
    ROUNDS = 7
};

struct samples {
    struct child_sampler *sampler;
    size_t count;
    struct usp_perf_state states[MOST_SAMPLES];
};

struct own_unwinder {
    struct usp_cache *cache;
    struct usp_address_space *space;
    struct usp_unwinder *unwinder;
};

static void *copy_of(const void *data, size_t size)
{
    void *copy = malloc(size + 1);
    if (!copy)
        err(2, "cannot keep the samples");
    return memcpy(copy, data, size);
}

static void record(char **command, struct samples *samples)
{
    struct child_sampler *sampler = samples->sampler = child_sampler_create(command);
    child_sampler_sample(sampler, usp_machine_preferred_mask(sampler->machine), LARGEST_STACK);
    struct usp_perf_state state;
    while (child_sampler_next(sampler, &state)) {
        if (state.abi != USP_ABI_64 || samples->count == MOST_SAMPLES)
            continue;
        state.registers = copy_of(state.registers, state.register_count * sizeof(uint64_t));
        state.stack = copy_of(state.stack, state.stack_size);
        samples->states[samples->count++] = state;
    }
}

static struct own_unwinder own_unwinder_create(const struct child_sampler *sampler)
{
    struct own_unwinder own;
    must_succeed(usp_cache_create(NULL, &own.cache), "usp_cache_create");
    must_succeed(usp_address_space_create(&own.space), "usp_address_space_create");
    must_succeed(usp_unwinder_create(&own.unwinder), "usp_unwinder_create");
    for (size_t i = 0; i < sampler->mapping_count; i++)
        child_mapping_add(&sampler->mappings[i], own.cache, own.space);
    return own;
}

static void own_unwinder_destroy(struct own_unwinder own)
{
    usp_unwinder_destroy(own.unwinder);
    usp_address_space_destroy(own.space);
    usp_cache_destroy(own.cache);
}

static struct usp_unwind_result own_unwind(const struct own_unwinder *own,
                                           const struct usp_perf_state *state)
{
    struct usp_unwind_result result = {.struct_size = sizeof result};
    must_succeed(usp_unwind_perf(own->unwinder, own->space, state, &result), "usp_unwind_perf");
    return result;
}

struct agreement {
    size_t frames;        /* of the samples on which the two agree */
    size_t libdw_shorter; /* samples on which libdw gives only the first of the frames */
};

/* Keeps the samples for which both give the very same frames. Only those are timed. */
static struct agreement compare(enum libdw_form form, const struct samples *all,
                                struct samples *agreed)
{
    struct own_unwinder own = own_unwinder_create(all->sampler);
    struct libdw_unwinder *peer = libdw_unwinder_create(form, all->sampler);
    struct agreement agreement = {0};
    agreed->sampler = all->sampler;
    agreed->count = 0;
    for (size_t i = 0; i < all->count; i++) {
        struct usp_unwind_result ours = own_unwind(&own, &all->states[i]);
        const uint64_t *theirs;
        size_t count = libdw_unwind(peer, &all->states[i], &theirs);
        if (count > ours.frame_count || memcmp(theirs, ours.addresses, count * sizeof *theirs) != 0)
            continue;
        if (count < ours.frame_count) {
            agreement.libdw_shorter++;
        } else {
            agreement.frames += count;
            agreed->states[agreed->count++] = all->states[i];
        }
    }
    libdw_unwinder_destroy(peer);
    own_unwinder_destroy(own);
    return agreement;
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Puts as many samples into a ring buffer as fit, as the kernel does, and returns how many. */
static size_t deliver(const struct usp_perf_state *states, size_t count,
                      struct usp_perf_state *delivered)
{
    static uint64_t ring[RING_SIZE / sizeof(uint64_t)];
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const struct usp_perf_state *state = &states[i];
        size_t words = state->register_count + state->stack_size / sizeof *ring + 1;
        if (used + words > RING_SIZE / sizeof *ring)
            return i;
        delivered[i] = *state;
        delivered[i].registers =
            memcpy(&ring[used], state->registers, state->register_count * sizeof *ring);
        delivered[i].stack =
            memcpy(&ring[used + state->register_count], state->stack, state->stack_size);
        used += words;
    }
    return count;
}

/* The time to unwind each sample once, with one of the two unwinders. */
static double time_pass(const struct samples *samples, bool in_ring, const struct own_unwinder *own,
                        struct libdw_unwinder *peer)
{
    static struct usp_perf_state delivered[MOST_SAMPLES];
    const uint64_t *addresses;
    double total = 0;
    for (size_t done = 0, count; done < samples->count; done += count) {
        const struct usp_perf_state *states = in_ring ? delivered : samples->states;
        count = in_ring ? deliver(samples->states + done, samples->count - done, delivered)
                        : samples->count;
        double start = cpu_ns();
        for (size_t i = 0; i < count; i++)
            own ? (void)own_unwind(own, &states[i])
                : (void)libdw_unwind(peer, &states[i], &addresses);
        total += cpu_ns() - start;
    }
    return total;
}

/* Prints the two sides' times to load the modules, and then to unwind. Both start from nothing. */
static void race(enum libdw_form form, const struct samples *samples, bool in_ring)
{
    double start = cpu_ns();
    struct own_unwinder own = own_unwinder_create(samples->sampler);
    double own_loading = cpu_ns() - start;
    double own_pass = time_pass(samples, in_ring, &own, NULL);
    own_unwinder_destroy(own);

    start = cpu_ns();
    struct libdw_unwinder *peer = libdw_unwinder_create(form, samples->sampler);
    double peer_loading = cpu_ns() - start;
    double peer_pass = time_pass(samples, in_ring, NULL, peer);
    libdw_unwinder_destroy(peer);
    printf("{\"in_ring\": %s, \"loading\": [%.0f, %.0f], \"unwinding\": [%.0f, %.0f]}",
           in_ring ? "true" : "false", own_loading, peer_loading, own_pass, peer_pass);
}

static void measure(enum libdw_form form, const struct samples *all)
{
    static struct samples agreed;
    struct agreement agreement = compare(form, all, &agreed);
    if (!agreed.count)
        errx(1, "the two unwinders agree on no sample");
    printf("{\"peer\": \"%s %s\", \"samples\": %zu, \"same\": %zu, \"peer_shorter\": %zu, "
           "\"frames\": %zu, \"rounds\": [",
           form == LIBDW_STACKTRACE ? "libdwfl_stacktrace" : "libdwfl", libdw_version(), all->count,
           agreed.count, agreement.libdw_shorter, agreement.frames);
    for (int i = 0; i < 2 * ROUNDS; i++) {
        fputs(i ? ", " : "", stdout);
        race(form, &agreed, i % 2);
    }
    puts("]}");
}

int main(int argc, char **argv)
{
    static struct samples samples;
    if (argc < 2)
        errx(2, "usage: sample_api COMMAND...");
    record(argv + 1, &samples);
    for (enum libdw_form form = 0; form < LIBDW_FORM_COUNT; form++)
        if (libdw_has_form(form))
            measure(form, &samples);
    child_sampler_destroy(samples.sampler);
    return 0;
}
