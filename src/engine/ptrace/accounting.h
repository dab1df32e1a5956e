/* Counts the time that a thread has used or waited, and turns it into samples. */
#pragma once

#include "engine/ptrace/state.h"

enum {
    /* Limits how much CPU time that no tick saw is charged to the next stack that is found. */
    USP_MOST_TICKS_A_PAUSE = 16,
};

/* The thread is running again by now and may have ended, so keep the old name if there is none. */
void usp_ptrace_update_comm(struct usp_ptrace_thread *thread);
void usp_ptrace_count_cpu_time(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread,
                               struct usp_thread_progress progress);
/* The CPU time that no sample stands for yet, to the nearest period. */
uint64_t usp_ptrace_due_periods(const struct usp_ptrace_sampler *sampler,
                                const struct usp_ptrace_thread *thread);
/*
 * Returns the time between two ticks of this process, as a multiple of the period. All-stops
 * (os/tracer/all_stop.h) are kept rare, since each is slow and has an unsafe window.
 */
uint64_t usp_ptrace_tick_spacing_ns(const struct usp_ptrace_sampler *sampler,
                                    const struct usp_ptrace_thread *thread);
/*
 * A thread that lives for less than a tick is found with a probability of its lifetime over the
 * tick. A thread found in its first tick therefore stands for the whole tick, scaled by the share
 * of time in which it had a CPU. The result is rounded to periods at random, since most such
 * threads have no second sample to even it out.
 */
void usp_ptrace_weigh_new_thread(const struct usp_ptrace_sampler *sampler,
                                 struct usp_ptrace_thread *thread);
/*
 * A thread runs no more user code once it is asked to stop, so its stack serves every tick since.
 */
void usp_ptrace_add_wall_samples(struct usp_ptrace_sampler *sampler,
                                 struct usp_ptrace_thread *thread, const struct usp_stack *stack);
void usp_ptrace_add_cpu_samples(struct usp_ptrace_sampler *sampler,
                                struct usp_ptrace_thread *thread, uint64_t paused_ns);
/* Adds a note to the profile. */
void usp_ptrace_note(struct usp_ptrace_sampler *sampler, const char *text);
/* Call this at the end of wall mode. It states the CPU time that no tick found. */
void usp_ptrace_note_missed_running(struct usp_ptrace_sampler *sampler);
