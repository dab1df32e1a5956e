/* Makes a stack of what a perf sample has: a copy, a call chain, branch records, or one address. */
#pragma once

#include "os/perf_record.h"
#include "process/unwind.h"

/* A sample, with all that decides how it is unwound. */
struct usp_perf_stack_source {
    struct usp_perf_sample fields;
    const struct perf_event_attr *attr;
    const struct usp_arch *kernel;
    bool in_kernel;
    struct usp_precise_event event;
    struct usp_bytes deferred_chain; /* the user's frames, if they came in a record of their own */
    struct usp_tasks *tasks;
    struct usp_thread *thread;
};

/* The cookie that stands for the user's part of the call chain, or 0. */
uint64_t usp_perf_sample_cookie(const struct usp_perf_sample *sample);

static inline bool usp_perf_has_call_stack_branches(const struct perf_event_attr *attr)
{
    return (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
           (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

/* The result holds until the next unwind. */
const struct usp_stack *usp_perf_sample_stack(const struct usp_perf_stack_source *sample);
