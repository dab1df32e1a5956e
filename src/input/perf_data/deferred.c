#include "input/perf_data/deferred.h"

enum {
    MOST_HELD_BYTES = 32 << 20 /* docs/limits.md states it */
};

/* A thread has one cookie for each stay in the kernel, so only its latest can still be answered. */
struct usp_deferring_thread {
    int32_t key;
    uint64_t cookie;
    uint64_t serial; /* of its last use */
    struct usp_held_sample *samples;
    /* Samples can follow their record, until the thread has left the kernel. */
    uint8_t *chain; /* stb_ds array */
};

static size_t size_of(const struct usp_held_sample *sample)
{
    return sizeof *sample + sample->record.size + arrcap(sample->values) * sizeof *sample->values;
}

static void give_out(struct usp_deferred_chains *chains, struct usp_deferring_thread *thread)
{
    USP_EACH (sample, thread->samples) {
        chains->take(chains->context, sample,
                     (struct usp_bytes){thread->chain, arrlenu(thread->chain)});
        chains->held_bytes -= size_of(sample);
        free((void *)sample->record.data);
        arrfree(sample->values);
    }
    arrfree(thread->samples);
}

void usp_deferred_chains_abandon(struct usp_deferred_chains *chains, int32_t tid)
{
    struct usp_deferring_thread *thread =
        chains->threads ? hmgetp_null(chains->threads, tid) : NULL;
    if (!thread)
        return;
    give_out(chains, thread);
    chains->held_bytes -= sizeof *thread + arrlenu(thread->chain);
    arrfree(thread->chain);
    (void)hmdel(chains->threads, tid);
}

static void abandon_before(struct usp_deferred_chains *chains, uint64_t serial)
{
    for (size_t i = hmlenu(chains->threads); i-- > 0;)
        if (chains->threads[i].serial < serial)
            usp_deferred_chains_abandon(chains, chains->threads[i].key);
}

void usp_deferred_chains_finish(struct usp_deferred_chains *chains)
{
    abandon_before(chains, UINT64_MAX);
    hmfree(chains->threads);
}

/* Those that have waited longest go first. Half must go, or each new sample would search again. */
static void make_room(struct usp_deferred_chains *chains)
{
    if (chains->held_bytes <= MOST_HELD_BYTES)
        return;
    for (uint64_t age = chains->serial; chains->held_bytes > MOST_HELD_BYTES / 2;) {
        age /= 2;
        abandon_before(chains, chains->serial + 1 - age);
    }
}

static struct usp_deferring_thread *thread_with(struct usp_deferred_chains *chains, int32_t tid,
                                                uint64_t cookie)
{
    make_room(chains);
    struct usp_deferring_thread *thread = hmgetp_null(chains->threads, tid);
    if (!thread || thread->cookie != cookie) {
        usp_deferred_chains_abandon(chains, tid);
        hmputs(chains->threads, ((struct usp_deferring_thread){.key = tid, .cookie = cookie}));
        chains->held_bytes += sizeof *thread;
        thread = hmgetp(chains->threads, tid);
    }
    thread->serial = ++chains->serial;
    return thread;
}

void usp_deferred_chains_hold(struct usp_deferred_chains *chains, int32_t tid, uint64_t cookie,
                              struct usp_held_sample sample)
{
    struct usp_deferring_thread *thread = thread_with(chains, tid, cookie);
    chains->held_bytes += size_of(&sample);
    arrput(thread->samples, sample);
    if (thread->chain)
        give_out(chains, thread);
}

void usp_deferred_chains_arrive(struct usp_deferred_chains *chains, int32_t tid, uint64_t cookie,
                                struct usp_bytes chain)
{
    struct usp_deferring_thread *thread = thread_with(chains, tid, cookie);
    if (!thread->chain && chain.size) {
        memcpy(arraddnptr(thread->chain, chain.size), chain.data, chain.size);
        chains->held_bytes += chain.size;
    }
    give_out(chains, thread);
}
