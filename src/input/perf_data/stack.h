/* The stack of one perf sample, from whatever it holds: a copy to unwind, a call chain, or one
 * address. */
#pragma once

#include "os/perf_record.h"
#include "process/tasks.h"
#include "walk/walker.h"

struct usp_perf_context {
    const struct usp_arch *arch;
    const struct perf_event_attr *attr;
    unsigned cpu_mode; /* PERF_RECORD_MISC_KERNEL and its kin */
    struct usp_thread *thread;
    bool live; /* the thread's process may still be read */
    struct usp_walker *walker;
};

void usp_perf_stack(const struct usp_perf_context *context, const struct usp_perf_sample *sample,
                    struct usp_stack *stack);
