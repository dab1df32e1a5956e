/* Samples running tasks through perf events, and unwinds each sample where it lies in the ring. */
#include "source/clock.h"
#include "source/engine.h"
#include "source/perf_anchors.h"
#include "source/perf_open.h"
#include "source/perf_ring.h"
#include "source/perf_shortfall.h"
#include "source/perf_tracker.h"
#include "source/proc.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    /* A sample takes 64 KB, so the largest ring holds a quarter of a second at the usual rate. */
    LARGEST_RING = 16 << 20,
    SMALLEST_RING = 256 << 10,
    ALL_RINGS = 512 << 20,
    WATCHER_RING_SHARE = 16,
    SMALLEST_WATCHER_RING = 64 << 10,
    MOST_ATTACH_PASSES = 16,
};

struct channel {
    struct usp_perf_ring ring;
    const struct usp_perf_event *event;
    int cpu;
    struct usp_bytes oldest;
    uint64_t oldest_ns;
};

struct attachment {
    int fd;
    bool is_sampler;
};

struct engine {
    struct usp_perf_tracker *tracker;
    struct usp_perf_plan plan;
    struct channel *channels; /* on each CPU, the watcher's and then the sampler's */
    struct attachment *attachments;
    struct usp_perf_anchors anchors;
    int epoll_fd;
    bool has_stopped;
    uint64_t losses_taken;
};

static void drain(void *state);

static void note(struct engine *engine, const char *text)
{
    usp_profile_note(usp_collector_profile(engine->tracker->collector), text);
}

static void close_channels(struct engine *engine)
{
    USP_EACH (channel, engine->channels)
        usp_perf_ring_deinit(&channel->ring);
    arrfree(engine->channels);
}

static bool open_channel(struct engine *engine, const struct usp_perf_event *event, int cpu,
                         size_t size, size_t wakeup_bytes)
{
    struct channel channel = {.event = event, .cpu = cpu};
    int fd = usp_perf_open_ring_owner(cpu, wakeup_bytes);
    if (fd < 0 && errno == ENODEV) /* the CPU is offline */
        return true;
    struct epoll_event interest = {.events = EPOLLIN};
    bool opened = usp_perf_ring_init(&channel.ring, fd, size) &&
                  epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &interest) == 0;
    arrput(engine->channels, channel);
    return opened;
}

/* Rings are locked memory, of which an ordinary user gets little: take the largest allowed. */
static bool open_channels(struct engine *engine, struct usp_error *error)
{
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    for (size_t size = LARGEST_RING; size >= SMALLEST_RING; size /= 2) {
        if (size > SMALLEST_RING && size * (size_t)cpu_count > ALL_RINGS)
            continue;
        size_t watcher_size = USP_MAX(size / WATCHER_RING_SHARE, SMALLEST_WATCHER_RING);
        bool opened = true;
        /* A new mapping wakes us at once, so that its file is opened while it is still there. */
        for (int cpu = 0; opened && cpu < cpu_count; cpu++)
            opened = open_channel(engine, &engine->plan.watcher, cpu, watcher_size, 1) &&
                     open_channel(engine, &engine->plan.sampler, cpu, size, size / 8);
        if (opened)
            return true;
        if (errno != EPERM && errno != ENOMEM)
            return usp_perf_explain_refusal(0, error);
        close_channels(engine);
    }
    return usp_fail(error, "too little locked memory for the sample buffers: raise the limit with "
                           "ulimit -l, or kernel.perf_event_mlock_kb with sysctl");
}

/* The thread's future threads and children inherit its events. */
static bool attach_thread(struct engine *engine, int32_t tid, struct usp_error *error)
{
    USP_EACH (channel, engine->channels) {
        const struct perf_event_attr *attr = &channel->event->attr;
        int fd = usp_perf_open(attr, tid, channel->cpu);
        if (fd < 0)
            return errno == ESRCH || usp_perf_explain_refusal(tid, error);
        arrput(engine->attachments,
               ((struct attachment){fd, channel->event == &engine->plan.sampler}));
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, channel->ring.fd) != 0 ||
            (!attr->enable_on_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0))
            return usp_fail(error, "cannot start a perf event: %s", strerror(errno));
    }
    return true;
}

static void add_mapping(void *tracker, const struct usp_perf_mapping *mapping)
{
    usp_perf_tracker_map(tracker, mapping);
}

/* Attaches to the threads that the tracker has not heard of, and adds them to `count`. */
static bool attach_new_threads(struct engine *engine, int32_t pid, size_t *count,
                               struct usp_error *error)
{
    struct usp_tasks *tasks = &engine->tracker->tasks;
    int32_t *tids = usp_proc_threads(pid);
    /* Those born to a thread that is already attached announce themselves, and have its events. */
    drain(engine);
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
        attached = attached && attach_thread(engine, *tid, error);
    }
    /* After attaching, so that none is missed. A leader that has exited shows none. */
    USP_EACH (tid, new_tids)
        if (attached && !usp_tasks_thread(tasks, pid, *tid)->process->space.mappings &&
            !usp_proc_mappings((struct usp_task_id){pid, *tid}, add_mapping, engine->tracker) &&
            errno != ENOENT && errno != ESRCH)
            attached = usp_fail(error, "cannot read /proc/%d/maps: %s", pid, strerror(errno));
    *count += arrlenu(new_tids);
    arrfree(new_tids);
    arrfree(tids);
    return attached;
}

/* A child that may not be sampled does not keep its parent from being so. */
static void attach_new_descendants(struct engine *engine, int32_t pid, size_t *count)
{
    int32_t *recorder = NULL;
    arrput(recorder, getpid());
    struct usp_descendant *processes = usp_proc_descendants(pid, recorder);
    USP_EACH (process, processes) {
        struct usp_error error;
        if (attach_new_threads(engine, process->pid, count, &error))
            continue;
        USP_AUTO_FREE char *text =
            usp_format("the child process %d is not sampled: %s", process->pid, error.message);
        note(engine, text);
    }
    arrfree(processes);
    arrfree(recorder);
}

static bool attach(struct engine *engine, const struct usp_engine_options *options,
                   struct usp_error *error)
{
    if (options->starts_at_exec) {
        usp_perf_anchors_add(&engine->anchors, options->pid);
        return attach_thread(engine, options->pid, error);
    }
    size_t count = 1;
    for (int pass = 0; count && pass < MOST_ATTACH_PASSES; pass++) {
        count = 0;
        if (!attach_new_threads(engine, options->pid, &count, error))
            return false;
        attach_new_descendants(engine, options->pid, &count);
    }
    return engine->attachments || usp_fail(error, "process %d has ended", options->pid);
}

static void destroy(void *state)
{
    struct engine *engine = state;
    USP_EACH (attachment, engine->attachments)
        close(attachment->fd);
    arrfree(engine->attachments);
    usp_perf_anchors_deinit(&engine->anchors);
    close_channels(engine);
    close(engine->epoll_fd);
    usp_perf_tracker_destroy(engine->tracker);
    free(engine);
}

static void *create(const struct usp_engine_options *options, struct usp_error *error)
{
    if (!usp_arch_of_host()) {
        usp_fail(error, "recording is not supported on this machine's architecture");
        return NULL;
    }
    usp_allow_many_descriptors();
    struct engine *engine = USP_NEW(struct engine);
    struct usp_perf_tracker *tracker = usp_perf_tracker_create(NULL, &options->collecting);
    engine->tracker = tracker;
    engine->anchors.attr = &engine->plan.anchor;
    engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    tracker->live = tracker->files.same_machine = true;
    struct usp_perf_wish wish = {tracker->arch, options->frequency, options->starts_at_exec};
    if (usp_perf_plan(&wish, &engine->plan, error) && open_channels(engine, error) &&
        attach(engine, options, error))
        return engine;
    destroy(engine);
    return NULL;
}

/* The events have started by themselves. */
static int start(void *state)
{
    const struct engine *engine = state;
    return engine->epoll_fd;
}

static void look_at_oldest(struct channel *channel)
{
    channel->oldest = usp_perf_ring_peek(&channel->ring);
    channel->oldest_ns = channel->oldest.size
                             ? usp_perf_record_time(&channel->event->attr, channel->oldest)
                             : UINT64_MAX;
}

static void follow_oldest(struct engine *engine, struct channel *channel)
{
    bool is_news = channel->event == &engine->plan.watcher;
    if (is_news)
        usp_perf_anchors_follow(&engine->anchors, channel->oldest);
    if (is_news && usp_perf_header(channel->oldest).type == PERF_RECORD_LOST)
        note(engine, "some news of mappings and forks was lost, so some stacks may be cut short");
    else
        usp_perf_tracker_follow(engine->tracker, channel->event, channel->oldest);
    usp_perf_ring_consume(&channel->ring, channel->oldest);
    look_at_oldest(channel);
}

/*
 * A mapping's record is written before its code can run. So a sample taken before `limit_ns` finds
 * its mappings in whichever ring, provided that the rings are looked at after that instant.
 */
static void drain(void *state)
{
    struct engine *engine = state;
    uint64_t limit_ns = usp_now_ns();
    USP_EACH (channel, engine->channels) {
        usp_perf_ring_refresh(&channel->ring);
        look_at_oldest(channel);
    }
    for (;;) {
        struct channel *earliest = NULL;
        USP_EACH (channel, engine->channels)
            if (channel->oldest_ns < (earliest ? earliest->oldest_ns : limit_ns))
                earliest = channel;
        if (!earliest)
            return;
        follow_oldest(engine, earliest);
    }
}

static void stop(void *state)
{
    struct engine *engine = state;
    engine->has_stopped = true;
    struct usp_perf_totals totals = {0};
    USP_EACH (attachment, engine->attachments) {
        ioctl(attachment->fd, PERF_EVENT_IOC_DISABLE, 0);
        if (attachment->is_sampler)
            usp_perf_totals_add(&totals, attachment->fd);
    }
    drain(engine);
    /* The kernel reports a loss only with the next record, and none will come. */
    engine->tracker->lost_in_totals += totals.lost;
    totals.lost = usp_perf_tracker_lost(engine->tracker);
    USP_AUTO_FREE char *shortfall =
        usp_perf_shortfall(&engine->plan.sampler.attr, &totals, engine->tracker->sampled_count);
    if (shortfall)
        note(engine, shortfall);
}

static struct usp_profile *take(void *state)
{
    struct engine *engine = state;
    struct usp_collector *collector = engine->tracker->collector;
    if (!engine->has_stopped && !usp_collector_profile(collector)->sample_count)
        return NULL;
    struct usp_profile *chunk = usp_collector_take(collector);
    chunk->lost_count = usp_perf_tracker_lost(engine->tracker) - engine->losses_taken;
    engine->losses_taken += chunk->lost_count;
    return chunk;
}

static char *describe(const void *state)
{
    const struct engine *engine = state;
    const struct usp_perf_event *sampler = &engine->plan.sampler;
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
