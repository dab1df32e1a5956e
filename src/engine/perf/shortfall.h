/* Finds how much CPU time went unsampled, by comparing samples with the kernel's own count. */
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

/* The totals that have been reported in earlier chunks. It starts zeroed. */
struct usp_perf_shortfall {
    uint64_t cpu_ns;
    uint64_t sampled_cpu_ns;
};

/* Adds to `chunk` what is not yet reported. `sampled_count` is the sum of all samples' periods. */
void usp_perf_shortfall_report(struct usp_perf_shortfall *reported,
                               const struct usp_perf_plan *plan, struct usp_perf_totals totals,
                               uint64_t sampled_count, struct usp_profile *chunk);
/* Says why a recording has no samples. From malloc. */
char *usp_perf_explain_no_samples(const struct usp_perf_plan *plan, struct usp_perf_totals totals);
