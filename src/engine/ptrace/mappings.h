/* Keeps a process's mappings current. No event tells the ptrace engine of mmap or exec. */
#pragma once

#include "engine/ptrace/state.h"

/* Returns whether the mappings have changed. */
bool usp_ptrace_update_space(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread);
/*
 * Checks the walk against the current mappings, and redoes it if they have changed. Returns false
 * if the walk must be dropped.
 */
bool usp_ptrace_confirm_walk(struct usp_ptrace_sampler *sampler, struct usp_ptrace_thread *thread);
/*
 * For a thread that is still held. If the walk depends on the mappings of this very moment, this
 * reads them and returns true. A JIT may unmap its code as soon as the thread runs on.
 */
bool usp_ptrace_confirm_held_walk(struct usp_ptrace_sampler *sampler,
                                  struct usp_ptrace_thread *thread);
