/* Samples running tasks through perf events, and unwinds each sample where it lies in the ring. */
#include "base/clock.h"
#include "source/perf_session.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    /* A sample takes 64 KB, so this holds a quarter of a second at the usual rate. */
    LARGEST_RING = 16 << 20,
    SHORTEST_PACE_NS = 2000000,
    LONGEST_PACE_NS = 10000000,
};

/* A ring wakes its reader only when it has filled up somewhat, which is too late for a runtime. */
struct engine {
    struct usp_perf_session session; /* first, so that either serves as the state */
    int pace_fd;
    bool is_paced;
};

static void destroy(void *state)
{
    struct engine *engine = state;
    usp_perf_session_deinit(&engine->session);
    close(engine->pace_fd);
    free(engine);
}

/* Setting the timer also clears it. */
static void pace(struct engine *engine)
{
    const struct usp_perf_session *session = &engine->session;
    uint64_t period_ns = USP_NS_PER_S / USP_MAX(session->plan.sampler.attr.sample_freq, 1);
    period_ns = USP_MIN(USP_MAX(period_ns, SHORTEST_PACE_NS), LONGEST_PACE_NS);
    bool is_due = session->tracker->has_runtime;
    struct itimerspec timer = {.it_value = usp_timespec(is_due ? period_ns : 0)};
    if (is_due || engine->is_paced)
        timerfd_settime(engine->pace_fd, 0, &timer, NULL);
    engine->is_paced = is_due;
}

static void drain(void *state)
{
    uint64_t limit_ns = usp_now_ns();
    usp_perf_session_refresh(state);
    usp_perf_session_follow(state, limit_ns);
    pace(state);
}

static void *create(const struct usp_engine_options *options, struct usp_error *error)
{
    struct engine *engine = USP_NEW(struct engine);
    struct usp_perf_session *session = &engine->session;
    bool is_supported = usp_perf_session_init(session, options, error);
    engine->pace_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, engine->pace_fd,
              &(struct epoll_event){.events = EPOLLIN});
    session->sample_ring_size = LARGEST_RING;
    session->wakes_at_news = true;
    session->owner = engine;
    session->drain = drain;
    if (is_supported && usp_perf_plan(options, session->tracker->arch, &session->plan, error) &&
        usp_perf_session_open(session, options, error))
        return engine;
    destroy(engine);
    return NULL;
}

/* The events have started by themselves. */
static int start(void *state)
{
    const struct usp_perf_session *session = state;
    return session->epoll_fd;
}

static void stop(void *state)
{
    struct usp_perf_session *session = state;
    struct usp_perf_totals totals = usp_perf_session_stop(session);
    drain(session);
    /* The kernel reports a loss only with the next record, and none will come. */
    session->tracker->lost_in_totals += totals.lost;
    usp_perf_session_note_shortfall(session, totals);
}

static struct usp_profile *take(void *state)
{
    return usp_perf_session_take(state);
}

static char *describe(const void *state)
{
    const struct usp_perf_session *session = state;
    const struct usp_perf_event *sampler = &session->plan.sampler;
    return usp_format("%s at %llu Hz%s", sampler->name, sampler->attr.sample_freq,
                      sampler->attr.exclude_kernel
                          ? ", without time in the kernel (that needs root, or "
                            "kernel.perf_event_paranoid at 1)"
                          : "");
}

const struct usp_engine usp_perf_engine = {
    .name = "perf",
    .modes = USP_BIT(USP_SAMPLE_CPU),
    .create = create,
    .start = start,
    .drain = drain,
    .stop = stop,
    .take = take,
    .describe = describe,
    .destroy = destroy,
};
