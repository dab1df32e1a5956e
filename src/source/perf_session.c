#include "source/perf_session.h"

#include "source/perf_live.h"
#include "source/perf_ring.h"
#include "source/perf_tidy.h"
#include "source/proc.h"

#include <errno.h>
#include <fcntl.h>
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
    MOST_ATTACH_PASSES = 16,
    ANY = -1, /* task or CPU */
};

struct usp_perf_channel {
    struct usp_perf_ring ring; /* with no descriptor if its event writes nothing */
    const struct usp_perf_event *event;
    int cpu;
    struct usp_bytes oldest;
    uint64_t oldest_ns;
};

struct usp_perf_attachment {
    int fd;
    bool is_sampler;
};

bool usp_perf_session_init(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error)
{
    usp_allow_many_descriptors();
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
    return tracker->arch ||
           usp_fail(error, "recording is not supported on this machine's architecture");
}

static void close_channels(struct usp_perf_session *session)
{
    USP_EACH (channel, session->channels)
        usp_perf_ring_deinit(&channel->ring);
    arrfree(session->channels);
}

void usp_perf_session_deinit(struct usp_perf_session *session)
{
    USP_EACH (attachment, session->attachments)
        close(attachment->fd);
    arrfree(session->attachments);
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

static void add_silent_channel(struct usp_perf_session *session, int cpu)
{
    struct usp_perf_channel channel = {.ring.fd = -1, .event = &session->plan.sampler, .cpu = cpu};
    arrput(session->channels, channel);
}

static bool open_channel(struct usp_perf_session *session, const struct usp_perf_event *event,
                         int cpu, size_t size, size_t wakeup_bytes)
{
    struct usp_perf_channel channel = {.event = event, .cpu = cpu};
    int fd = usp_perf_open_ring_owner(cpu, wakeup_bytes);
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
    if (!plan->sampler.attr.inherit)
        add_silent_channel(session, cpu);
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
        /* With no ring to tie it to a CPU, a thread's event keeps its period wherever it runs. */
        if (opened && !session->sample_ring_size && session->plan.sampler.attr.inherit)
            add_silent_channel(session, ANY);
        if (opened)
            return true;
        if (errno != EPERM && errno != ENOMEM)
            return usp_perf_explain_refusal(0, error);
        close_channels(session);
    }
    return usp_fail(error, "too little locked memory for the sample buffers: raise the limit with "
                           "ulimit -l, or kernel.perf_event_mlock_kb with sysctl");
}

static bool start_event(struct usp_perf_session *session, const struct usp_perf_channel *channel,
                        int fd, struct usp_error *error)
{
    bool is_sampler = channel->event == &session->plan.sampler;
    arrput(session->attachments, ((struct usp_perf_attachment){fd, is_sampler}));
    if ((channel->ring.fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, channel->ring.fd) != 0) ||
        (is_sampler && session->program_fd >= 0 &&
         ioctl(fd, PERF_EVENT_IOC_SET_BPF, session->program_fd) != 0) ||
        (!channel->event->attr.enable_on_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0))
        return usp_fail(error, "cannot start a perf event: %s", strerror(errno));
    return true;
}

/* The thread's future threads and children inherit its events. */
static bool attach_thread(struct usp_perf_session *session, int32_t tid, struct usp_error *error)
{
    USP_EACH (channel, session->channels) {
        int fd = usp_perf_open(&channel->event->attr, tid, channel->cpu);
        if (fd < 0)
            return errno == ESRCH || usp_perf_explain_refusal(tid, error);
        if (!start_event(session, channel, fd, error))
            return false;
    }
    return true;
}

/* Attaches to the threads that the tracker has not heard of, and adds them to `count`. */
static bool attach_new_threads(struct usp_perf_session *session, int32_t pid, size_t *count,
                               struct usp_error *error)
{
    struct usp_tasks *tasks = &session->tracker->tasks;
    int32_t *tids = usp_proc_threads(pid);
    /* Those born to a thread that is already attached announce themselves, and have its events. */
    session->drain(session->owner);
    int32_t *new_tids = NULL;
    USP_EACH (tid, tids)
        if (!usp_tasks_has_thread(tasks, *tid))
            arrput(new_tids, *tid);
    bool attached = true;
    USP_EACH (tid, new_tids) {
        struct usp_task_id task = {pid, *tid};
        char comm[USP_COMM_SIZE];
        usp_proc_comm(task, comm);
        usp_tasks_rename(tasks, task, comm, false);
        attached = attached && attach_thread(session, *tid, error);
    }
    /* After attaching, so that none is missed. A leader that has exited shows none. */
    USP_EACH (tid, new_tids)
        if (attached && !usp_tasks_thread(tasks, pid, *tid)->process->space.mappings &&
            !usp_perf_live_read_mappings(session->tracker, (struct usp_task_id){pid, *tid}) &&
            errno != ENOENT && errno != ESRCH)
            attached = usp_fail(error, "cannot read /proc/%d/maps: %s", pid, strerror(errno));
    *count += arrlenu(new_tids);
    arrfree(new_tids);
    arrfree(tids);
    return attached;
}

/* A child that may not be sampled does not keep its parent from being so. */
static void attach_new_descendants(struct usp_perf_session *session, int32_t pid, size_t *count)
{
    int32_t *recorder = NULL;
    arrput(recorder, getpid());
    struct usp_descendant *processes = usp_proc_descendants(pid, recorder);
    USP_EACH (process, processes) {
        struct usp_error error;
        if (attach_new_threads(session, process->pid, count, &error))
            continue;
        USP_AUTO_FREE char *text =
            usp_format("the child process %d is not sampled: %s", process->pid, error.message);
        usp_perf_session_note(session, text);
    }
    arrfree(processes);
    arrfree(recorder);
}

static bool attach_process(struct usp_perf_session *session, int32_t pid, struct usp_error *error)
{
    size_t count = 1;
    for (int pass = 0; count && pass < MOST_ATTACH_PASSES; pass++) {
        count = 0;
        if (!attach_new_threads(session, pid, &count, error))
            return false;
        attach_new_descendants(session, pid, &count);
    }
    return session->attachments || usp_fail(error, "process %d has ended", pid);
}

/* A process that is there already is looked up when it is first sampled. */
static bool attach_cpus(struct usp_perf_session *session, const char *cgroup,
                        struct usp_error *error)
{
    int folder = cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (cgroup && folder < 0)
        return usp_fail(error, "%s: %s", cgroup, strerror(errno));
    bool attached = true;
    for (size_t i = 0; attached && i < arrlenu(session->channels); i++) {
        const struct usp_perf_channel *channel = &session->channels[i];
        const struct perf_event_attr *attr = &channel->event->attr;
        int fd = cgroup ? usp_perf_open_cgroup(attr, folder, channel->cpu)
                        : usp_perf_open(attr, ANY, channel->cpu);
        attached = fd >= 0 ? start_event(session, channel, fd, error)
                           : usp_perf_explain_wide_refusal(cgroup, error);
    }
    if (cgroup)
        close(folder);
    return attached;
}

bool usp_perf_session_open(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error)
{
    if (!open_channels(session, error))
        return false;
    if (!options->pid)
        return attach_cpus(session, options->cgroup, error);
    if (!options->starts_at_exec)
        return attach_process(session, options->pid, error);
    usp_perf_anchors_add(&session->anchors, options->pid);
    return attach_thread(session, options->pid, error);
}

struct usp_perf_totals usp_perf_session_stop(struct usp_perf_session *session)
{
    session->has_stopped = true;
    struct usp_perf_totals totals = {0};
    USP_EACH (attachment, session->attachments) {
        ioctl(attachment->fd, PERF_EVENT_IOC_DISABLE, 0);
        if (attachment->is_sampler)
            usp_perf_totals_add(&totals, attachment->fd);
    }
    return totals;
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
    if (is_news && channel->event->attr.inherit)
        usp_perf_anchors_follow(&session->anchors, channel->oldest);
    if (is_news && usp_perf_header(channel->oldest).type == PERF_RECORD_LOST) {
        usp_perf_session_note(
            session, "some news of mappings and forks was lost, so some stacks may be cut short");
        usp_perf_live_doubt_all(session->tracker);
    } else if (is_news || session->program_fd < 0) {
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
}

void usp_perf_session_note_shortfall(struct usp_perf_session *session,
                                     struct usp_perf_totals totals)
{
    const struct perf_event_attr *sampler = &session->plan.sampler.attr;
    totals.lost = usp_perf_tracker_lost(session->tracker);
    /* A whole machine's clock also counts the time when it is idle. */
    USP_AUTO_FREE char *shortfall =
        sampler->exclude_idle
            ? NULL
            : usp_perf_shortfall(sampler, &totals, session->tracker->sampled_count);
    if (shortfall)
        usp_perf_session_note(session, shortfall);
}

struct usp_profile *usp_perf_session_take(struct usp_perf_session *session)
{
    struct usp_perf_tracker *tracker = session->tracker;
    usp_perf_tidy(tracker);
    const struct usp_profile *filled = usp_collector_profile(tracker->collector);
    if (!session->has_stopped && !filled->sample_count && !filled->departing)
        return NULL;
    struct usp_profile *chunk = usp_collector_take(tracker->collector);
    chunk->lost_count = usp_perf_tracker_lost(tracker) - session->losses_taken;
    session->losses_taken += chunk->lost_count;
    return chunk;
}
