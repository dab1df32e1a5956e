/*
 * Keeps the memory of a long recording flat. A sweep forgets the live tasks that have ended or left
 * the target, the modules that nothing maps, and the names of code that no longer runs.
 */
#pragma once

#include "process/tasks.h"

/* Call this often, after all events so far have been reported. It sweeps every two seconds. */
void usp_tasks_sweep(struct usp_tasks *tasks);

/*
 * Tells which threads the target has now, as an stb_ds array. Nothing reports that a task has
 * left a cgroup, or what it does afterwards. The next sweep forgets the others, unless they have
 * had an event by then.
 */
void usp_tasks_keep_only(struct usp_tasks *tasks, const int32_t *tids);
