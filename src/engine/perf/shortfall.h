/* Compares a session's samples with the CPU time that the kernel counted. */
#pragma once

#include "engine/perf/open.h"
#include "profile/profile.h"

struct usp_perf_totals {
    uint64_t count;      /* of events, sampled or not */
    uint64_t running_ns; /* the tasks' time on a CPU */
    uint64_t lost;
};

/* Adds an event's totals, which include those of the tasks that inherited it. */
void usp_perf_totals_add(struct usp_perf_totals *totals, int fd);

/* What the chunks have been told so far. It starts as zeros. */
struct usp_perf_shortfall {
    uint64_t cpu_ns;
    uint64_t sampled_cpu_ns;
};

/* Tells `chunk` the rest. `sampled_count` is the sum of the periods of all samples. */
void usp_perf_shortfall_tell(struct usp_perf_shortfall *told, const struct usp_perf_plan *plan,
                             struct usp_perf_totals totals, uint64_t sampled_count,
                             struct usp_profile *chunk);
/* Says why a recording has no samples. From malloc. */
char *usp_perf_explain_no_samples(const struct usp_perf_plan *plan, struct usp_perf_totals totals);
