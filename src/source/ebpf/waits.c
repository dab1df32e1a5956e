#include "source/ebpf/waits.h"

#include "source/capture.h"
#include "source/clock.h"
#include "source/perf_live.h"
#include "source/proc.h"

#include <stdio.h>
#include <unistd.h>

struct usp_wait {
    struct usp_observation observation; /* its time is when the wait began, or was last sliced */
    char comm[USP_COMM_SIZE];
    enum usp_end end;
    size_t frame_count;
    struct usp_frame frames[];
};

void usp_waits_deinit(struct usp_waits *waits)
{
    for (size_t i = 0; i < hmlenu(waits->threads); i++)
        free(waits->threads[i].value);
    hmfree(waits->threads);
}

void usp_waits_begin(struct usp_waits *waits, const struct usp_observation *observation)
{
    const struct usp_stack *stack = observation->stack;
    size_t size = stack->count * sizeof *stack->frames;
    struct usp_wait *wait =
        usp_realloc(hmget(waits->threads, observation->tid), sizeof *wait + size);
    *wait = (struct usp_wait){
        .observation = *observation, .end = stack->end, .frame_count = stack->count};
    snprintf(wait->comm, sizeof wait->comm, "%s", observation->comm);
    memcpy(wait->frames, stack->frames, size);
    hmput(waits->threads, observation->tid, wait);
}

static void add_sample(struct usp_waits *waits, struct usp_wait *wait, uint64_t time_ns)
{
    struct usp_perf_tracker *tracker = waits->tracker;
    struct usp_observation observation = wait->observation;
    if (time_ns <= observation.time_ns)
        return;
    tracker->stack.end = wait->end;
    tracker->stack.count = wait->frame_count;
    memcpy(tracker->stack.frames, wait->frames, wait->frame_count * sizeof *wait->frames);
    observation.period = time_ns - observation.time_ns;
    observation.time_ns = wait->observation.time_ns = time_ns;
    observation.comm = wait->comm;
    observation.cgroup = usp_cgroup_path(waits->cgroups, observation.cgroup_id);
    observation.space =
        &usp_tasks_thread(&tracker->tasks, observation.pid, observation.tid)->process->space;
    observation.stack = &tracker->stack;
    usp_collector_add(tracker->collector, &observation);
}

void usp_waits_follow(struct usp_waits *waits, const struct usp_perf_event *event,
                      struct usp_bytes record)
{
    struct perf_event_header header = usp_perf_header(record);
    if (header.type == PERF_RECORD_LOST) {
        /* Any of the waits may have ended unseen. */
        waits->lost_count += hmlenu(waits->threads);
        return usp_waits_deinit(waits);
    }
    if ((header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SWITCH_CPU_WIDE) ||
        (header.misc & PERF_RECORD_MISC_SWITCH_OUT))
        return;
    struct usp_task_id task;
    struct usp_cursor body = usp_perf_body(record);
    if (header.type == PERF_RECORD_SWITCH_CPU_WIDE)
        usp_skip(&body, sizeof task); /* the one that ran before */
    usp_read_into(&body, sizeof task, &task);
    struct usp_wait *wait = hmget(waits->threads, task.tid);
    if (!wait)
        return;
    add_sample(waits, wait, usp_perf_record_time(&event->attr, record));
    free(wait);
    (void)hmdel(waits->threads, task.tid);
}

void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns)
{
    for (size_t i = 0; i < hmlenu(waits->threads); i++)
        add_sample(waits, waits->threads[i].value, time_ns);
}

static void add_if_waiting(struct usp_waits *waits, struct usp_capture *capture,
                           struct usp_task_id task)
{
    struct usp_perf_tracker *tracker = waits->tracker;
    if (hmgeti(waits->threads, task.tid) >= 0)
        return;
    usp_perf_live_meet(tracker, task);
    struct usp_thread *thread = usp_tasks_thread(&tracker->tasks, task.pid, task.tid);
    struct usp_observation observation = {
        .time_ns = usp_now_ns(),
        .pid = task.pid,
        .tid = task.tid,
        .comm = thread->comm,
        .event = USP_EVENT_OFF_CPU,
        .stack = &tracker->stack,
        .cgroup_id = usp_cgroup_id_of(waits->cgroups, task.tid),
        .unwound_in = USP_UNWOUND_IN_USER_SPACE,
    };
    usp_capture_waiting(capture, task, tracker->walker, &thread->process->space, &tracker->stack);
    if (tracker->stack.count)
        usp_waits_begin(waits, &observation);
}

static int32_t *processes_of(const struct usp_tasks *tasks,
                             const struct usp_engine_options *options)
{
    if (!options->pid)
        return options->cgroup ? usp_cgroup_processes(options->cgroup) : usp_proc_processes();
    int32_t *pids = NULL;
    for (size_t i = 0; i < hmlenu(tasks->processes); i++)
        arrput(pids, tasks->processes[i].key);
    return pids;
}

void usp_waits_find_begun(struct usp_waits *waits, const struct usp_engine_options *options)
{
    USP_AUTO_FREE struct usp_capture *capture = USP_NEW(struct usp_capture);
    int32_t *pids = processes_of(&waits->tracker->tasks, options);
    USP_EACH (pid, pids) {
        int32_t *tids = *pid == getpid() ? NULL : usp_proc_threads(*pid);
        USP_EACH (tid, tids)
            add_if_waiting(waits, capture, (struct usp_task_id){*pid, *tid});
        arrfree(tids);
    }
    arrfree(pids);
}
