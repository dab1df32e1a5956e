#include "engine/ebpf/sleepers.h"

#include "engine/ebpf/finish.h"
#include "os/proc.h"
#include "process/copied_thread.h"

enum {
    READS_BETWEEN_DRAINS = 16
};

static enum usp_wait_kind kind_of(struct usp_waits *waits, const struct usp_bpf_sample *sample)
{
    enum usp_wait_kind kind = usp_wait_kind_of_clue(usp_clues_read(&waits->clues, sample).clue);
    struct usp_thread_watch watch = USP_NO_THREAD_WATCH;
    struct usp_waiting_place place;
    watch.task = (struct usp_task_id){sample->pid, sample->tid};
    return kind == USP_WAIT_OTHER && usp_thread_state(&watch, &place) == USP_THREAD_WAITING
               ? usp_wait_kind_of_thread(watch.task, &place)
               : kind;
}

/* The stack is read from the live thread, so it is valid only if the thread sleeps throughout. */
static void read_sleeper(struct usp_waits *waits, const struct usp_bpf_sample *sample,
                         struct usp_copied_thread *copy)
{
    struct usp_tasks *tasks = waits->tasks;
    struct usp_thread *thread =
        usp_tasks_discover(tasks, (struct usp_task_id){sample->pid, sample->tid});
    const struct usp_stack *stack = &tasks->stack;
    usp_kernel_frames_of_sample(sample, 0, &tasks->stack);
    if (usp_registers_of_sample(usp_arch_of_host(), sample, &copy->registers)) {
        usp_copied_thread_read_stack(copy, thread);
        usp_copied_thread_unwind(copy, tasks, sample->kernel_frame_count);
        stack = copy->stack;
    }
    enum usp_wait_kind kind = kind_of(waits, sample);
    if (usp_proc_is_in_sleep(thread->id, sample->period))
        usp_waits_keep_stack(waits, sample, kind, thread, stack);
}

void usp_sleepers_read(struct usp_perf_session *session, const struct usp_bpf_open_wait *open,
                       size_t most, struct usp_waits *waits)
{
    USP_AUTO_FREE struct usp_copied_thread *copy = NULL;
    size_t count = 0;
    USP_EACH (wait, open) {
        if (count == most || usp_waits_has_stack(waits, wait))
            continue;
        /* The thread's earlier waits and its mappings must have been followed first. */
        if (count++ % READS_BETWEEN_DRAINS == 0)
            session->events.drain(session->events.owner);
        copy = copy ?: USP_NEW(struct usp_copied_thread);
        struct usp_bpf_sleeper sleeper;
        if (usp_bpf_program_find_sleeper(waits->clues.program, wait->tid, &sleeper) &&
            sleeper.sample.wait.since_ns == wait->since_ns)
            read_sleeper(waits, &sleeper.sample, copy);
    }
}
