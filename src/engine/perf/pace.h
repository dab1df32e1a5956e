/*
 * A runtime's code must be read while its process is there, so its samples cannot wait for a ring
 * to fill. But each wakeup finds the caches cold, and one for each sample doubles their cost.
 */
#pragma once

#include "base/common.h"

struct usp_perf_pace {
    int fd; /* readable when it is time to drain */
    uint64_t due_ns;
};

void usp_perf_pace_init(struct usp_perf_pace *pace, int epoll_fd);
void usp_perf_pace_deinit(struct usp_perf_pace *pace);

/* Call it after each drain, with the decoder's `calm_since_ns`. */
void usp_perf_pace_keep(struct usp_perf_pace *pace, uint64_t calm_since_ns,
                        uint64_t samples_a_second);
