/* Compares a recording's samples with the CPU time that the kernel counted. */
#pragma once

#include "source/perf_record.h"

struct usp_perf_totals {
    uint64_t count;      /* of events, sampled or not */
    uint64_t running_ns; /* the tasks' time on a CPU */
    uint64_t lost;
};

/* Adds a sampler's totals, which include those of the tasks that inherited it. */
void usp_perf_totals_add(struct usp_perf_totals *totals, int fd);

/* Says what the samples leave out, and why. From malloc, or NULL if they leave out little. */
char *usp_perf_shortfall(const struct perf_event_attr *sampler,
                         const struct usp_perf_totals *totals, uint64_t sampled_count);
