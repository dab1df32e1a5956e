#include "engine/ebpf/waits.h"

#include "os/proc.h"

#include <stdio.h>

enum {
    LONG_WAIT_NS = 100000000,
    MOST_SLICES = 1000, /* at a time, as each takes a look at /proc */
};

struct usp_wait {
    struct usp_observation observation; /* its time is when the wait began, or was last sliced */
    char comm[USP_COMM_SIZE];
    bool is_doubted;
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
    struct usp_wait *wait = hmget(waits->threads, observation->tid);
    waits->lost_count += wait && wait->observation.time_ns < observation->time_ns &&
                         wait->observation.period != observation->period;
    wait = usp_realloc(wait, sizeof *wait + size);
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
    struct usp_process *process =
        usp_tasks_thread(&tracker->tasks, observation.pid, observation.tid)->process;
    observation.space = &process->space;
    observation.runtime = &process->runtime;
    observation.stack = &tracker->stack;
    usp_collector_add(tracker->collector, &observation);
}

static void forget(struct usp_waits *waits, struct usp_wait *wait)
{
    (void)hmdel(waits->threads, wait->observation.tid);
    free(wait);
}

void usp_waits_follow(struct usp_waits *waits, const struct usp_perf_event *event,
                      struct usp_bytes record)
{
    struct perf_event_header header = usp_perf_header(record);
    if (header.type == PERF_RECORD_LOST)
        waits->lost_at_ns = usp_perf_record_time(&event->attr, record);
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
    /* After a loss, this may be the end of a later wait. */
    if (wait->observation.time_ns < waits->lost_at_ns)
        waits->lost_count++;
    else
        add_sample(waits, wait, usp_perf_record_time(&event->attr, record));
    forget(waits, wait);
}

/* A wait's end goes unseen if records are lost, or if its thread has left the cgroup. */
static bool goes_on(const struct usp_wait *wait)
{
    const struct usp_observation *begun = &wait->observation;
    return usp_proc_is_in_sleep((struct usp_task_id){begun->pid, begun->tid}, begun->period);
}

static bool is_long(const struct usp_wait *wait, uint64_t time_ns)
{
    return wait->observation.time_ns + LONG_WAIT_NS < time_ns;
}

void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns)
{
    size_t left = USP_MIN(hmlenu(waits->threads), MOST_SLICES);
    for (size_t count; (count = hmlenu(waits->threads)) && left > 0; left--) {
        struct usp_wait *wait = waits->threads[waits->next_to_slice++ % count].value;
        if (!is_long(wait, time_ns))
            continue;
        if (goes_on(wait)) {
            add_sample(waits, wait, time_ns);
        } else if (!wait->is_doubted) {
            wait->is_doubted = true; /* its end may yet be on its way */
        } else {
            waits->lost_count++;
            forget(waits, wait);
        }
    }
}

void usp_waits_finish(struct usp_waits *waits, uint64_t time_ns)
{
    for (size_t i = 0; i < hmlenu(waits->threads); i++) {
        struct usp_wait *wait = waits->threads[i].value;
        if (!is_long(wait, time_ns) || goes_on(wait))
            add_sample(waits, wait, time_ns);
        else
            waits->lost_count++;
    }
    usp_waits_deinit(waits);
}
