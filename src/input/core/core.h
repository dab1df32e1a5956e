/* The stacks of the threads in a core file. */
#pragma once

#include "input/core/modules.h"
#include "process/collector.h"

struct usp_core {
    struct usp_core_file file;
    struct usp_core_modules modules;
};

/* Returns NULL, with a cause that names no file, if no thread can be had. */
struct usp_core *usp_core_open(const struct usp_core_options *options, struct usp_error *error);
void usp_core_close(struct usp_core *core);

/*
 * Adds one sample for each thread. The one that dumped the core is first, and has the signal as its
 * event. The core must stay open until the samples are named.
 */
void usp_core_collect(struct usp_core *core, struct usp_collector *collector);
