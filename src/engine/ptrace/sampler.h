/* At each tick, decides whether a thread must be paused, and walks its stack. */
#pragma once

#include "engine/ptrace/state.h"

/* Samples the thread, or asks it to stop, or leaves it alone. Returns false if it has gone. */
bool usp_ptrace_tick(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread);
/* Handles the tracer's answer to a pause request, and releases the pause. */
void usp_ptrace_sample_paused(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread,
                              struct usp_pause *pause);
