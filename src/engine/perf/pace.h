/*
 * A timer that drains the rings early when the target has a runtime. A runtime's code must be read
 * while its process lives, so its samples cannot wait for a ring to fill. They are still read in
 * batches: each wakeup finds the caches cold, and a wakeup for every sample doubles the cost. eBPF
 * pays that for a while after a late read, since the timer and the scheduler can take milliseconds.
 */
#pragma once

#include "base/common.h"

struct usp_perf_pace {
    int fd; /* readable when it is time to drain */
    uint64_t due_ns;
};

void usp_perf_pace_init(struct usp_perf_pace *pace, int epoll_fd);
void usp_perf_pace_deinit(struct usp_perf_pace *pace);

/* Call this after each drain, with the `calm_since_ns` of the table of tasks. */
void usp_perf_pace_update(struct usp_perf_pace *pace, uint64_t calm_since_ns,
                          uint64_t samples_a_second);
