#include "source/perf_shortfall.h"

#include "base/alloc.h"

#include <unistd.h>

enum {
    LEAST_PERCENT = 5,
    /* Every thread leaves part of a period over on each CPU. */
    LEAST_PERIODS = 20
};

void usp_perf_totals_add(struct usp_perf_totals *totals, int fd)
{
    struct usp_perf_totals more = {0}; /* before Linux 6.0, `lost` is not read */
    if (read(fd, &more, sizeof more) < 0)
        return;
    totals->count += more.count;
    totals->running_ns += more.running_ns;
    totals->lost += more.lost;
}

char *usp_perf_shortfall(const struct perf_event_attr *sampler,
                         const struct usp_perf_totals *totals, uint64_t sampled_count)
{
    double period_ms = 1e3 / (double)sampler->sample_freq;
    double used_ms = (double)totals->running_ns / 1e6;
    const char *kernel = sampler->exclude_kernel ? ", or in the kernel," : "";
    if (!sampled_count)
        return usp_format("no samples: the target used %.1f ms of CPU time, and a thread gets one "
                          "for each %.1f ms; time spent waiting%s is not sampled",
                          used_ms, period_ms, kernel);
    double share = totals->count ? 1 - (double)sampled_count / (double)totals->count : 0;
    if (100 * share < LEAST_PERCENT || share * used_ms < LEAST_PERIODS * period_ms)
        return NULL;
    return usp_format(
        "%.0f%% of the %.2f s of CPU time went unsampled: %s%sa thread gets no sample "
        "until it has run for %.1f ms, which a higher -F shortens",
        100 * share, used_ms / 1e3, totals->lost ? "samples were lost; " : "",
        sampler->exclude_kernel ? "time in the kernel is left out; " : "", period_ms);
}
