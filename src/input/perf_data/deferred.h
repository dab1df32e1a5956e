/*
 * With perf record --call-graph fp,defer, a sample's call chain ends in a cookie. The user's frames
 * come in a record with that cookie, which Linux writes as the thread goes back to user mode. This
 * holds each sample until then, in bounded memory.
 */
#pragma once

#include "os/perf_record.h"
#include "process/collector.h"

struct usp_held_sample {
    const struct usp_perf_event *event;
    struct usp_bytes record;  /* from malloc */
    struct usp_value *values; /* stb_ds array */
    char comm[USP_COMM_SIZE];
};

/* `chain` has the user's frames, or is empty if they never came. The sample is only lent. */
typedef void usp_held_sample_taker(void *context, const struct usp_held_sample *sample,
                                   struct usp_bytes chain);

/* To initialise it, set `take` and `context`, and zero the rest. */
struct usp_deferred_chains {
    usp_held_sample_taker *take;
    void *context;
    struct usp_deferring_thread *threads; /* stb_ds map */
    size_t held_bytes;
    uint64_t serial;
};

/* Gives out all the samples that still wait, and frees everything. */
void usp_deferred_chains_finish(struct usp_deferred_chains *chains);

/* Takes over `sample`, and gives it out as soon as the chain of that cookie is there. */
void usp_deferred_chains_hold(struct usp_deferred_chains *chains, int32_t tid, uint64_t cookie,
                              struct usp_held_sample sample);
void usp_deferred_chains_arrive(struct usp_deferred_chains *chains, int32_t tid, uint64_t cookie,
                                struct usp_bytes chain);
/* Call this before the thread's program, or the owner of its id, changes. */
void usp_deferred_chains_abandon(struct usp_deferred_chains *chains, int32_t tid);
