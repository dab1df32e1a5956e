#include "engine/perf/shortfall.h"

#include "base/alloc.h"

#include <unistd.h>

enum {
    CHANCE_VARIANCES = 9 /* three standard deviations */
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

static double period_ms(const struct usp_perf_plan *plan)
{
    return 1e3 / (double)plan->sampler.attr.sample_freq;
}

static uint64_t sampled_ns(const struct usp_perf_plan *plan, struct usp_perf_totals totals,
                           uint64_t sampled_count)
{
    const struct perf_event_attr *sampler = &plan->sampler.attr;
    double running_ns = (double)totals.running_ns;
    if (sampler->type == PERF_TYPE_HARDWARE)
        return (uint64_t)(running_ns * (double)sampled_count / (double)USP_MAX(totals.count, 1));
    /*
     * A per-CPU clock hits a task that runs in bursts by chance, so it errs in both directions. A
     * gap that chance explains is not reported.
     */
    double missing_ns = running_ns - (double)sampled_count;
    bool is_chance =
        !sampler->inherit && !totals.lost &&
        missing_ns * missing_ns < CHANCE_VARIANCES * running_ns * period_ms(plan) * 1e6;
    return is_chance ? totals.running_ns : sampled_count;
}

static char *cause_of(const struct usp_perf_plan *plan, struct usp_perf_totals totals)
{
    const struct perf_event_attr *sampler = &plan->sampler.attr;
    const char *lost = totals.lost ? "samples were lost; " : "";
    if (!sampler->inherit)
        return usp_format("%sno sample is taken while interrupts are off, or while a virtual CPU "
                          "is held up",
                          lost);
    return usp_format("%s%sa thread gets no sample until it has run for %.1f ms, which a higher -F "
                      "shortens; the ebpf engine has no such gap",
                      lost, sampler->exclude_kernel ? "time in the kernel is left out; " : "",
                      period_ms(plan));
}

void usp_perf_shortfall_report(struct usp_perf_shortfall *reported,
                               const struct usp_perf_plan *plan, struct usp_perf_totals totals,
                               uint64_t sampled_count, struct usp_profile *chunk)
{
    struct usp_perf_shortfall now = {
        USP_MAX(reported->cpu_ns, totals.running_ns),
        USP_MAX(reported->sampled_cpu_ns, sampled_ns(plan, totals, sampled_count))};
    USP_AUTO_FREE char *cause = cause_of(plan, totals);
    chunk->cpu_ns += now.cpu_ns - reported->cpu_ns;
    chunk->sampled_cpu_ns += now.sampled_cpu_ns - reported->sampled_cpu_ns;
    chunk->unsampled_cause = usp_profile_string(chunk, cause);
    *reported = now;
}

char *usp_perf_explain_no_samples(const struct usp_perf_plan *plan, struct usp_perf_totals totals)
{
    return usp_format("no samples: the target used %.1f ms of CPU time, and a thread gets one for "
                      "each %.1f ms; time spent waiting%s is not sampled",
                      (double)totals.running_ns / 1e6, period_ms(plan),
                      plan->sampler.attr.exclude_kernel ? ", or in the kernel," : "");
}
