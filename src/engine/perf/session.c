#include "engine/perf/session.h"

#include "base/clock.h"
#include "engine/perf/attach.h"
#include "os/descriptors.h"
#include "process/perf_live.h"
#include "process/perf_tidy.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    SMALLEST_RING = 256 << 10,
    ALL_RINGS = 512 << 20,
    WATCHER_RING_SHARE = 16,
    SMALLEST_WATCHER_RING = 64 << 10,
    LONE_WATCHER_RING = 512 << 10,
    WAKEUP_SHARE = 8,
    COUNTING_SHARE = 10000, /* of the time, at most, goes to reading the events' totals */
};

bool usp_perf_session_init(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error)
{
    struct usp_perf_tracker *tracker = usp_perf_tracker_create(NULL, &options->collecting);
    *session = (struct usp_perf_session){
        .tracker = tracker,
        .program_fd = -1,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .anchors.attr = &session->plan.anchor,
    };
    usp_perf_pace_init(&session->pace, session->epoll_fd);
    tracker->live = tracker->files.same_machine = true;
    tracker->files.is_frugal = !options->pid;
    if (!tracker->arch)
        return usp_fail(error, "recording is not supported on this machine's architecture");
    return usp_check_descriptors(error);
}

static void close_channels(struct usp_perf_session *session)
{
    USP_EACH (channel, session->channels)
        usp_perf_ring_deinit(&channel->ring);
    arrfree(session->channels);
}

static void close_attachments(struct usp_perf_session *session)
{
    USP_EACH (attachment, session->attachments)
        close(attachment->fd);
    arrfree(session->attachments);
}

void usp_perf_session_deinit(struct usp_perf_session *session)
{
    close_attachments(session);
    usp_cgroup_watch_deinit(&session->cgroup);
    usp_perf_refinement_deinit(&session->refinement);
    usp_perf_anchors_deinit(&session->anchors);
    close_channels(session);
    usp_perf_pace_deinit(&session->pace);
    close(session->epoll_fd);
    usp_perf_tracker_destroy(session->tracker);
}

void usp_perf_session_note(struct usp_perf_session *session, const char *text)
{
    usp_profile_note(usp_collector_profile(session->tracker->collector), text);
}

/* Its event writes only that it has been throttled. */
static void add_silent_channel(struct usp_perf_session *session, int cpu, int output_fd)
{
    struct usp_perf_channel channel = {
        .ring.fd = -1, .output_fd = output_fd, .event = &session->plan.sampler, .cpu = cpu};
    arrput(session->channels, channel);
}

static bool open_channel(struct usp_perf_session *session, const struct usp_perf_event *event,
                         int cpu, size_t size, size_t wakeup_bytes)
{
    int fd = usp_perf_open_ring_owner(cpu, wakeup_bytes);
    struct usp_perf_channel channel = {.output_fd = fd, .event = event, .cpu = cpu};
    struct epoll_event interest = {.events = EPOLLIN};
    bool opened = usp_perf_ring_init(&channel.ring, fd, size) &&
                  epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &interest) == 0;
    arrput(session->channels, channel);
    return opened;
}

/* `size` is that of the sampler's ring, or of the watcher's if that is the only one. */
static bool open_channels_of_cpu(struct usp_perf_session *session, int cpu, size_t size)
{
    struct usp_perf_plan *plan = &session->plan;
    size_t watcher_size = session->sample_ring_size
                              ? USP_MAX(size / WATCHER_RING_SHARE, SMALLEST_WATCHER_RING)
                              : size;
    if (!open_channel(session, &plan->watcher, cpu, watcher_size,
                      session->wakes_at_news ? 1 : watcher_size / WAKEUP_SHARE)) {
        if (errno != ENODEV)
            return false;
        (void)arrpop(session->channels); /* the CPU is offline */
        return true;
    }
    if (session->sample_ring_size)
        return open_channel(session, &plan->sampler, cpu, size, size / WAKEUP_SHARE);
    add_silent_channel(session, cpu, arrlast(session->channels).ring.fd);
    return true;
}

/* Rings are locked memory, of which an ordinary user gets little: take the largest allowed. */
static bool open_channels(struct usp_perf_session *session, struct usp_error *error)
{
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    size_t largest = session->sample_ring_size ? session->sample_ring_size : LONE_WATCHER_RING;
    for (size_t size = largest; size >= SMALLEST_RING; size /= 2) {
        if (size > SMALLEST_RING && size * (size_t)cpu_count > ALL_RINGS)
            continue;
        bool opened = true;
        for (int cpu = 0; opened && cpu < cpu_count; cpu++)
            opened = open_channels_of_cpu(session, cpu, size);
        if (opened)
            return true;
        if (errno != EPERM && errno != ENOMEM)
            return usp_perf_explain_refusal(0, error);
        close_channels(session);
    }
    return usp_fail(error, "too little locked memory for the sample buffers: raise the limit with "
                           "ulimit -l, or kernel.perf_event_mlock_kb with sysctl");
}

bool usp_perf_session_open(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error)
{
    if (session->plan.is_refined)
        session->refinement.period_ns = session->tracker->fixed_period =
            USP_NS_PER_S / session->plan.sampler.attr.sample_freq;
    if (options->cgroup) {
        usp_cgroup_watch_init(&session->cgroup, options->cgroup);
        epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, session->cgroup.fd,
                  &(struct epoll_event){.events = EPOLLIN});
    }
    return open_channels(session, error) && usp_perf_attach(session, options, error);
}

void usp_perf_session_stop(struct usp_perf_session *session)
{
    session->has_stopped = true;
    USP_EACH (attachment, session->attachments)
        ioctl(attachment->fd, PERF_EVENT_IOC_DISABLE, 0);
}

static struct usp_perf_totals read_totals(const struct usp_perf_session *session)
{
    struct usp_perf_totals totals = session->closed_totals;
    USP_EACH (attachment, session->attachments)
        if (attachment->counts_time)
            usp_perf_totals_add(&totals, attachment->fd);
    return totals;
}

/* Events are tied to a cgroup, and not to its path. */
static void follow_cgroup(struct usp_perf_session *session)
{
    struct usp_cgroup_watch *cgroup = &session->cgroup;
    if (!usp_cgroup_watch_look(cgroup) && (session->attachments || !cgroup->id))
        return;
    session->closed_totals = read_totals(session);
    close_attachments(session);
    struct usp_error news;
    if (!cgroup->id) {
        usp_fail(&news, "the cgroup %s was removed; it is sampled again as soon as it is back",
                 cgroup->folder);
    } else if (usp_perf_attach_cpus(session, cgroup->folder, &news)) {
        usp_fail(&news, "the cgroup %s was made again, and is being sampled", cgroup->folder);
    } else {
        close_attachments(session);
        usp_fail(&news, "not sampled: the cgroup that was made again: %s", news.message);
    }
    /* A note that has been given before is not repeated. */
    if (cgroup->return_count > !!cgroup->id)
        usp_fail(&news, "%s (restart %u)", news.message, cgroup->return_count + !cgroup->id);
    usp_perf_session_note(session, news.message);
}

static void look_at_oldest(struct usp_perf_channel *channel)
{
    channel->oldest = usp_perf_ring_peek(&channel->ring);
    channel->oldest_ns = channel->oldest.size
                             ? usp_perf_record_time(&channel->event->attr, channel->oldest)
                             : UINT64_MAX;
}

void usp_perf_session_refresh(struct usp_perf_session *session)
{
    USP_EACH (channel, session->channels) {
        if (channel->ring.control)
            usp_perf_ring_refresh(&channel->ring);
        look_at_oldest(channel);
    }
}

static void follow_oldest(struct usp_perf_session *session, struct usp_perf_channel *channel)
{
    bool is_news = channel->event == &session->plan.watcher;
    if (is_news && session->plan.sampler.attr.inherit)
        usp_perf_anchors_follow(&session->anchors, channel->oldest);
    if (is_news && usp_perf_header(channel->oldest).type == PERF_RECORD_LOST) {
        usp_perf_session_note(
            session, "some news of mappings and forks was lost, so some stacks may be cut short");
        usp_perf_live_doubt_all(session->tracker);
    } else if ((is_news || session->program_fd < 0) &&
               usp_perf_refinement_follow(&session->refinement, channel->oldest,
                                          channel->oldest_ns)) {
        usp_perf_tracker_follow(session->tracker, channel->event, channel->oldest);
    }
    if (session->overhear)
        session->overhear(session->owner, channel->event, channel->oldest);
    usp_perf_ring_consume(&channel->ring, channel->oldest);
    look_at_oldest(channel);
}

void usp_perf_session_follow(struct usp_perf_session *session, uint64_t limit_ns)
{
    for (;;) {
        struct usp_perf_channel *earliest = NULL;
        USP_EACH (channel, session->channels)
            if (channel->oldest_ns < (earliest ? earliest->oldest_ns : limit_ns))
                earliest = channel;
        if (!earliest)
            return;
        follow_oldest(session, earliest);
    }
}

void usp_perf_session_rest(struct usp_perf_session *session, uint64_t samples_a_second)
{
    usp_perf_pace_keep(&session->pace, session->tracker->calm_since_ns, samples_a_second);
    if (usp_cgroup_watch_has_news(&session->cgroup) && !session->has_stopped)
        follow_cgroup(session);
}

static void count_cpu_time(struct usp_perf_session *session)
{
    struct usp_perf_tracker *tracker = session->tracker;
    uint64_t start_ns = usp_now_ns();
    struct usp_perf_totals totals = read_totals(session);
    session->next_count_ns = start_ns + COUNTING_SHARE * (usp_now_ns() - start_ns);
    /* The kernel reports a loss only with the next record, and at the end none will come. */
    tracker->lost_in_totals = USP_MAX(tracker->lost_in_totals, totals.lost);
    totals.lost = usp_perf_tracker_lost(tracker);
    usp_perf_shortfall_tell(&session->told, &session->plan, totals, tracker->sampled_count,
                            usp_collector_profile(tracker->collector));
    if (session->has_stopped && !tracker->sampled_count) {
        USP_AUTO_FREE char *note = usp_perf_explain_no_samples(&session->plan, totals);
        usp_perf_session_note(session, note);
    }
}

struct usp_profile *usp_perf_session_take(struct usp_perf_session *session)
{
    struct usp_perf_tracker *tracker = session->tracker;
    /* inotify may be missing, or at its limit. */
    if (session->cgroup.folder && !session->has_stopped)
        follow_cgroup(session);
    if (session->plan.sampler.attr.freq &&
        (session->has_stopped || usp_now_ns() >= session->next_count_ns))
        count_cpu_time(session);
    usp_perf_tidy(tracker);
    const struct usp_profile *filled = usp_collector_profile(tracker->collector);
    uint64_t lost_count = usp_perf_tracker_lost(tracker) - session->losses_taken;
    if (!session->has_stopped && !filled->sample_count && !filled->departing && !filled->notes &&
        !filled->cpu_ns && !lost_count)
        return NULL;
    struct usp_profile *chunk = usp_collector_take(tracker->collector);
    chunk->lost_count = lost_count;
    session->losses_taken += lost_count;
    return chunk;
}
