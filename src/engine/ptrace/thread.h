/* What the ptrace engine keeps of each thread and process, as their `engine_state`. */
#pragma once

#include "os/thread_copy.h"
#include "os/thread_watch.h"
#include "process/process.h"

struct usp_ptrace_process {

    const struct usp_arch *arch; /* as of its last sample, or NULL */

    bool checks_leaks;   /* see tracer/all_stop.h */
    bool had_one_thread; /* when its mappings were read, so its libraries may have come since */
    /* The two threads that were last found in a call that any signal cuts short, and when. */
    struct usp_exposure {
        int32_t tid;
        uint64_t time_ns;
    } exposures[2];
    uint64_t trusted_until_ns; /* an incomplete stack is no reason to read the mappings again */
};

struct usp_ptrace_thread {
    struct usp_thread_watch watch;
    struct usp_thread *task;
    struct usp_process *process;
    struct usp_ptrace_process *shared; /* with the other threads of its process */

    /* The rest is the sampler's, and starts as zeros. */
    struct usp_thread_progress seen; /* when it was last looked into */
    unsigned refusal_count;          /* in a row */
    unsigned held_pauses;            /* how many of its next pauses are to last for the walk */
    bool was_put_off;                /* in this tick */
    bool is_exposed;                 /* to signals, as it was when it was last looked into */
    bool has_had_tick;               /* since it first ran */
    uint64_t thread_pointer;
    struct {
        uint64_t counted_ns; /* its clock, as last read */
        int64_t unsampled_ns;
        uint64_t newborn_tick_ns; /* the length of the tick that it was born in, until the next */
        uint64_t timeslices_at_request;
        uint64_t known_sleeps; /* as last counted, and the pauses since */
    } cpu;
    struct {
        uint64_t owed_periods; /* since its last sample */

        struct usp_thread_registers last_paused;
    } wall; /* its last stack is saved with its task for as long as that holds */
};
