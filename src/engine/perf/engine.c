/* The perf engine. It samples with perf events, and unwinds each sample in place in the ring. */
#include "base/clock.h"
#include "engine/perf/session.h"

enum {
    /* A sample takes 64 KB, so this holds a quarter of a second at the usual rate. */
    LARGEST_RING = 16 << 20
};

static void destroy(void *state)
{
    usp_perf_session_deinit(state);
    free(state);
}

static void drain(void *state)
{
    struct usp_perf_session *session = state;
    uint64_t limit_ns = usp_now_ns();
    usp_perf_session_refresh(session);
    usp_perf_session_follow(session, limit_ns);
    usp_perf_session_end_drain(session, session->events.plan.sampler.attr.sample_freq);
}

static void *create(const struct usp_engine_options *options, struct usp_error *error)
{
    struct usp_perf_session *session = USP_NEW(struct usp_perf_session);
    bool is_supported = usp_perf_session_init(session, options, error);
    session->events.sample_ring_size = LARGEST_RING;
    session->events.wakes_at_sideband = true;
    session->events.owner = session;
    session->events.drain = drain;
    if (is_supported &&
        usp_perf_plan(options, session->decoder.arch, &session->events.plan, error) &&
        usp_perf_session_open(session, options, error))
        return session;
    destroy(session);
    return NULL;
}

/* The events are already enabled, or are enabled by the command's exec. */
static int start(void *state)
{
    const struct usp_perf_session *session = state;
    return session->events.epoll_fd;
}

static void stop(void *state)
{
    struct usp_perf_session *session = state;
    usp_perf_session_stop(session);
    drain(session);
}

static struct usp_raw_profile *take(void *state)
{
    return usp_perf_session_take(state);
}

static char *describe(const void *state)
{
    const struct usp_perf_session *session = state;
    const struct usp_perf_event *sampler = &session->events.plan.sampler;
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
