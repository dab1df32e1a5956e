/*
 * The perf engine cannot read the frames of scripts. So it leaves each process that has such a
 * runtime to the ptrace engine, and goes on sampling the rest itself. Both add to one profile.
 */
#pragma once

#include "engine/engine.h"
#include "process/tasks.h"

struct usp_delegation {
    pthread_mutex_t lock; /* guards the collector and the changes, as each engine has its thread */
    struct usp_collector *collector;
    bool omits_kernel; /* perf may not sample time in the kernel, so neither does ptrace */
    const char *event; /* that the samples of both engines count */
    struct usp_delegation_change {
        int32_t pid;
        bool is_delegated;
    } * changes;      /* stb_ds array, which the ptrace engine empties at each tick */
    int32_t *refused; /* stb_ds array of the pids that may not be traced, and so go back to perf */

    const struct usp_engine *engine;
    void *state;
    bool may_start;
    bool has_started;
};

/* Returns NULL if ptrace is not permitted. That engine stays idle until it has a process. */
struct usp_delegation *usp_delegation_create(const struct usp_engine_options *options,
                                             struct usp_collector *collector, const char *event,
                                             bool omits_kernel);
/*
 * Call this, with the lock, when a process is new, has mapped code, has called exec or has been
 * sampled. Returns whether it is left to ptrace.
 */
bool usp_delegation_review(void *context, struct usp_process *process);
/* Until this is called, no other thread uses the collector. */
void usp_delegation_start(struct usp_delegation *delegation);
void usp_delegation_stop(struct usp_delegation *delegation);
void usp_delegation_destroy(struct usp_delegation *delegation);
