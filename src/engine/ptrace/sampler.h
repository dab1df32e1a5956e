/* At each tick, decides whether a thread must be paused, and walks its stack. */
#pragma once

#include "engine/delegation.h"
#include "engine/ptrace/thread.h"
#include "os/tracer/pause.h"
#include "process/copied_thread.h"

struct usp_ptrace_sampler {
    enum usp_sampling_mode mode;
    const char *event;
    struct usp_delegation *delegation; /* or NULL */
    uint64_t hold_ns;                  /* for pauses, if it is above the usual */
    uint64_t kept_hold_count;          /* since one last ran out */
    uint64_t period_ns;
    uint64_t tick_ns;      /* the time that this tick stands for; several periods if it is late */
    uint64_t tick_time_ns; /* when this tick was due */
    uint64_t used_ns;      /* of CPU time, by the threads that were found */
    uint64_t sampled_ns;
    uint64_t running_ns; /* the part of that whose samples are not waits */
    uint64_t refused_ns; /* used by threads that may not be traced */
    struct usp_pauser pauser;

    struct {
        char *key; /* the name of a thread whose refusal has been noted */
        bool value;
    } * refused_names;
    struct usp_tasks *tasks;
    struct usp_copied_thread copy;
    pthread_mutex_t *lock; /* guards the collector, which another thread empties */
};

/* Samples the thread, or asks it to stop, or leaves it alone. Returns false if it has gone. */
bool usp_ptrace_tick(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread);
/* Handles the tracer's answer to a pause request, and releases the pause. */
void usp_ptrace_sample_paused(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread,
                              struct usp_pause *pause);
/* Adds a note to the profile. */
void usp_ptrace_note(struct usp_ptrace_sampler *sampler, const char *text);
