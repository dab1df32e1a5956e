#include "engine/perf/refinement.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "os/proc.h"

#include <sys/ioctl.h>

enum {
    FINE_FREQUENCY = 999,
    FINE_PERIOD_NS = USP_NS_PER_S / FINE_FREQUENCY,
    /* A task that ends loses about half a period. Refine once that is 5% of the samples. */
    SAMPLES_FOR_EXIT = 10,
    LEAST_EXITS = 8,
    WINDOW_S = 10,
};

bool usp_perf_may_refine(uint64_t frequency)
{
    long most;
    return 2 * frequency <= FINE_FREQUENCY &&
           usp_proc_kernel_setting("perf_event_max_sample_rate", &most) && most >= FINE_FREQUENCY;
}

void usp_perf_refinement_deinit(struct usp_perf_refinement *refinement)
{
    arrfree(refinement->fds);
    hmfree(refinement->opened);
}

void usp_perf_refinement_add(struct usp_perf_refinement *refinement, int fd)
{
    uint64_t id;
    if (!refinement->period_ns || ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0)
        return;
    arrput(refinement->fds, fd);
    hmput(refinement->opened, id, true);
}

/* The period applies to the opened events, and to those that tasks inherit from now on. */
static void set_period(struct usp_perf_refinement *refinement, bool is_fine)
{
    uint64_t period_ns = is_fine ? FINE_PERIOD_NS : refinement->period_ns;
    refinement->is_fine = is_fine;
    refinement->changed_at_ns = usp_now_ns();
    USP_EACH (fd, refinement->fds)
        ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period_ns);
}

static bool keeps_sample(struct usp_perf_refinement *refinement, struct usp_bytes record,
                         uint64_t time_ns)
{
    struct usp_cursor body = usp_perf_body(record);
    usp_skip(&body, 3 * sizeof(uint64_t)); /* the address, the task and the time */
    uint64_t id = usp_read_u64(&body);
    uint64_t period_ns = usp_read_u64(&body);
    /* After PERF_EVENT_IOC_PERIOD, an event's samples still report its original period. */
    if (refinement->changed_at_ns && hmget(refinement->opened, id))
        period_ns = refinement->is_fine == (time_ns >= refinement->changed_at_ns)
                        ? FINE_PERIOD_NS
                        : refinement->period_ns;
    refinement->credit_ns += period_ns;
    if (refinement->credit_ns < refinement->period_ns)
        return false;
    refinement->credit_ns -= refinement->period_ns;
    refinement->sample_count++;
    return true;
}

bool usp_perf_refinement_follow(struct usp_perf_refinement *refinement, struct usp_bytes record,
                                uint64_t time_ns)
{
    uint32_t type = usp_perf_header(record).type;
    if (!refinement->period_ns || (type != PERF_RECORD_SAMPLE && type != PERF_RECORD_EXIT))
        return true;
    bool is_kept = type == PERF_RECORD_EXIT || keeps_sample(refinement, record, time_ns);
    refinement->exit_count += type == PERF_RECORD_EXIT;
    bool is_unfair = refinement->exit_count >= LEAST_EXITS &&
                     refinement->exit_count * SAMPLES_FOR_EXIT > refinement->sample_count;
    bool is_window_over = time_ns > refinement->window_start_ns + WINDOW_S * USP_NS_PER_S;
    if (is_unfair != refinement->is_fine && (is_unfair || is_window_over))
        set_period(refinement, is_unfair);
    if (is_window_over) {
        refinement->window_start_ns = time_ns;
        refinement->exit_count = refinement->sample_count = 0;
    }
    return is_kept;
}
