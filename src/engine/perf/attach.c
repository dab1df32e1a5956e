#include "engine/perf/attach.h"

#include "base/file.h"
#include "os/descriptors.h"
#include "os/proc.h"
#include "process/perf_live.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MOST_ATTACH_PASSES = 16
};

static bool start_event(struct usp_perf_session *session, const struct usp_perf_channel *channel,
                        int fd, struct usp_error *error)
{
    bool is_sampler = channel->event == &session->plan.sampler;
    /* An event for a whole CPU counts everyone's time. */
    bool counts_time =
        session->plan.sampler.attr.exclude_idle ? channel->event->attr.inherit : is_sampler;
    arrput(session->attachments, ((struct usp_perf_attachment){fd, counts_time}));
    if (is_sampler)
        usp_perf_refinement_add(&session->refinement, fd);
    if ((channel->output_fd >= 0 &&
         ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, channel->output_fd) != 0) ||
        (is_sampler && session->program_fd >= 0 &&
         ioctl(fd, PERF_EVENT_IOC_SET_BPF, session->program_fd) != 0) ||
        (!channel->event->attr.enable_on_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0))
        return usp_fail(error, "cannot start a perf event: %s", strerror(errno));
    return true;
}

/* Where the samples come from events for each CPU, a thread can do without events of its own. */
static bool do_without_news(struct usp_perf_session *session, struct usp_task_id task,
                            struct usp_error *error)
{
    errno = EMFILE;
    if (session->plan.sampler.attr.inherit)
        return usp_perf_explain_refusal(task.tid, error);
    usp_tasks_thread(&session->tracker->tasks, task.pid, task.tid)->process->lacks_news = true;
    usp_perf_session_note(
        session, "there are too few descriptors to watch every thread; all are sampled, but "
                 "code that lasts only briefly may be unknown; raise ulimit -n");
    return true;
}

/* The thread's future threads and children inherit its events. */
static bool attach_thread(struct usp_perf_session *session, struct usp_task_id task,
                          struct usp_error *error)
{
    /* The period of an event that a child has taken to its grave can no longer be changed. */
    if (session->plan.is_refined)
        usp_perf_anchors_add(&session->anchors, task.tid);
    USP_EACH (channel, session->channels) {
        if (!channel->event->attr.inherit)
            continue;
        int fd = usp_perf_open(&channel->event->attr, task.tid, channel->cpu);
        if (fd < 0)
            return errno == ESRCH || usp_perf_explain_refusal(task.tid, error);
        if (!usp_may_keep_descriptor(fd)) {
            close(fd);
            return do_without_news(session, task, error);
        }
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
    if (session->admit)
        session->admit(session->owner, pid);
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
        attached = attached && attach_thread(session, task, error);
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
bool usp_perf_attach_cpus(struct usp_perf_session *session, const char *cgroup,
                          struct usp_error *error)
{
    USP_AUTO_CLOSE int folder = cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (cgroup && folder < 0)
        return usp_fail(error, "%s: %s", cgroup, strerror(errno));
    USP_EACH (channel, session->channels) {
        const struct perf_event_attr *attr = &channel->event->attr;
        if (attr->inherit)
            continue;
        int fd = cgroup ? usp_perf_open_cgroup(attr, folder, channel->cpu)
                        : usp_perf_open(attr, USP_PERF_ANY, channel->cpu);
        if (fd < 0)
            return usp_perf_explain_wide_refusal(cgroup, error);
        if (!start_event(session, channel, fd, error))
            return false;
    }
    return true;
}

static bool attach_command(struct usp_perf_session *session, int32_t pid, struct usp_error *error)
{
    if (session->admit)
        session->admit(session->owner, pid);
    if (session->plan.sampler.attr.inherit)
        usp_perf_anchors_add(&session->anchors, pid);
    return attach_thread(session, (struct usp_task_id){pid, pid}, error);
}

bool usp_perf_attach(struct usp_perf_session *session, const struct usp_engine_options *options,
                     struct usp_error *error)
{
    return (!options->pid || (options->starts_at_exec ? attach_command : attach_process)(
                                 session, options->pid, error)) &&
           usp_perf_attach_cpus(session, options->cgroup, error);
}
