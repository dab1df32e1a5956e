#include "engine/ebpf/waits.h"

#include "os/proc.h"

#include <stdio.h>

enum {
    LONG_WAIT_NS = 100000000,
    MOST_SLICES = 1000, /* for each call, since each slice reads /proc */
};

/* The wait's stack is saved in its usp_thread. */
struct usp_wait {
    struct usp_task_id task;
    uint64_t since_ns; /* when it began, or was last sliced */
    uint64_t sleep_count;
    uint64_t cgroup_id;
    enum usp_unwound_in unwound_in;
    bool seems_ended;
    char comm[USP_COMM_SIZE];
};

void usp_waits_deinit(struct usp_waits *waits)
{
    for (size_t i = 0; i < hmlenu(waits->threads); i++)
        free(waits->threads[i].value);
    hmfree(waits->threads);
}

void usp_waits_begin(struct usp_waits *waits, struct usp_thread *thread,
                     const struct usp_sample_event *sample, uint64_t sleep_count)
{
    struct usp_wait *wait = hmget(waits->threads, thread->id.tid);
    waits->lost_count +=
        wait && wait->since_ns < sample->time_ns && wait->sleep_count != sleep_count;
    wait = wait ?: USP_NEW(struct usp_wait);
    *wait = (struct usp_wait){.task = thread->id,
                              .since_ns = sample->time_ns,
                              .sleep_count = sleep_count,
                              .cgroup_id = sample->cgroup_id,
                              .unwound_in = sample->unwound_in};
    snprintf(wait->comm, sizeof wait->comm, "%s", sample->comm);
    usp_thread_save_stack(thread, sample->stack);
    hmput(waits->threads, thread->id.tid, wait);
}

static void add_sample(struct usp_waits *waits, struct usp_wait *wait, uint64_t time_ns)
{
    if (time_ns <= wait->since_ns)
        return;
    uint64_t duration_ns = time_ns - wait->since_ns;
    wait->since_ns = time_ns;
    const struct usp_thread *thread = usp_tasks_thread(waits->tasks, wait->task);
    struct usp_sample_event sample = {
        .stack = usp_tasks_saved_stack(waits->tasks, thread),
        .values = &(struct usp_value){{.event = USP_EVENT_OFF_CPU}, duration_ns},
        .value_count = 1,
        .time_ns = time_ns,
        .duration_ns = duration_ns,
        .comm = wait->comm,
        .cgroup_id = wait->cgroup_id,
        .cgroup = usp_cgroup_path(waits->cgroups, wait->cgroup_id),
        .unwound_in = wait->unwound_in,
    };
    if (sample.stack)
        usp_collector_add(waits->tasks->collector, thread, &sample);
    else
        waits->lost_count++; /* the thread was forgotten, or its id was reused */
}

static void forget(struct usp_waits *waits, struct usp_wait *wait)
{
    (void)hmdel(waits->threads, wait->task.tid);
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
        usp_skip(&body, sizeof task); /* the task that ran before */
    usp_read_into(&body, sizeof task, &task);
    struct usp_wait *wait = hmget(waits->threads, task.tid);
    if (!wait)
        return;
    /* After a loss, this may be the end of a later wait. */
    if (wait->since_ns < waits->lost_at_ns)
        waits->lost_count++;
    else
        add_sample(waits, wait, usp_perf_record_time(&event->attr, record));
    forget(waits, wait);
}

/* A wait's end goes unseen if records are lost, or if its thread has left the cgroup. */
static bool is_still_waiting(const struct usp_wait *wait)
{
    return usp_proc_is_in_sleep(wait->task, wait->sleep_count);
}

static bool is_long(const struct usp_wait *wait, uint64_t time_ns)
{
    return wait->since_ns + LONG_WAIT_NS < time_ns;
}

void usp_waits_slice(struct usp_waits *waits, uint64_t time_ns)
{
    size_t left = USP_MIN(hmlenu(waits->threads), MOST_SLICES);
    for (size_t count; (count = hmlenu(waits->threads)) && left > 0; left--) {
        struct usp_wait *wait = waits->threads[waits->next_to_slice++ % count].value;
        if (!is_long(wait, time_ns))
            continue;
        if (is_still_waiting(wait)) {
            add_sample(waits, wait, time_ns);
        } else if (!wait->seems_ended) {
            wait->seems_ended = true; /* the record of its end may still arrive */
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
        if (!is_long(wait, time_ns) || is_still_waiting(wait))
            add_sample(waits, wait, time_ns);
        else
            waits->lost_count++;
    }
    usp_waits_deinit(waits);
}
