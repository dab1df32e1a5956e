/* The stacks of the threads in a core file. */
#pragma once

#include "input/core/modules.h"

struct usp_core {
    struct usp_core_file file;
    struct usp_core_modules modules;
};

/* Returns NULL, with a cause that names no file, if no thread can be had. */
struct usp_core *usp_core_open(const struct usp_core_options *options, struct usp_error *error);
void usp_core_close(struct usp_core *core);

/* The thread as the table of tasks has it. */
struct usp_thread *usp_core_task(struct usp_core *core, const struct usp_core_thread *thread);

/*
 * Returns a profile with one sample for each thread. The one that dumped the core is first, and has
 * the signal as its event. The core must stay open until the samples are named.
 */
struct usp_raw_profile *usp_core_collect(struct usp_core *core);
