/* Opens a core file, and unwinds the stacks of its threads. */
#pragma once

#include "input/core/modules.h"

struct usp_core {
    struct usp_core_file file;
    struct usp_core_modules modules;
};

/* Returns NULL if no thread can be read. `error` then says why, without naming the file. */
struct usp_core *usp_core_open(const struct usp_core_options *options, struct usp_error *error);
void usp_core_close(struct usp_core *core);

/* Returns the thread's entry in the table of tasks. */
struct usp_thread *usp_core_task(struct usp_core *core, const struct usp_core_thread *thread);

/*
 * Returns a profile with one sample for each thread. The thread that dumped the core is first, and
 * has the signal as its event. The core must stay open until the samples are named.
 */
struct usp_raw_profile *usp_core_collect(struct usp_core *core);
