#include "engine/ebpf/sleepers.h"

#include "engine/ebpf/finish.h"
#include "os/proc.h"
#include "process/copied_thread.h"

#include <unistd.h>

/* The stack is read from the live thread, so it is valid only if the thread sleeps throughout. */
static void add_sleeper(struct usp_waits *waits, const struct usp_bpf_sample *sample,
                        struct usp_copied_thread *copy)
{
    struct usp_tasks *tasks = waits->tasks;
    struct usp_thread *thread =
        usp_tasks_discover(tasks, (struct usp_task_id){sample->pid, sample->tid});
    struct usp_sample_event event = {.stack = &tasks->stack,
                                     .time_ns = sample->header.time_ns,
                                     .comm = sample->comm,
                                     .cgroup_id = sample->cgroup_id,
                                     .unwound_in = USP_UNWOUND_IN_USER_SPACE};
    usp_kernel_frames_of_sample(sample, &tasks->stack);
    if (usp_registers_of_sample(usp_arch_of_host(), sample, &copy->registers)) {
        usp_copied_thread_read_stack(copy, thread);
        usp_copied_thread_unwind(copy, tasks, sample->kernel_frame_count);
        event.stack = copy->stack;
    }
    if (usp_proc_is_in_sleep(thread->id, sample->period))
        usp_waits_begin(waits, thread, &event, sample->period);
}

void usp_sleeper_retake(const struct usp_bpf_program *program, const struct usp_bpf_sample *sample,
                        struct usp_waits *waits)
{
    struct usp_bpf_sleeper sleeper;
    if (!usp_proc_is_in_sleep((struct usp_task_id){sample->pid, sample->tid}, sample->period) ||
        !usp_bpf_program_find_sleeper(program, sample->tid, &sleeper) ||
        sleeper.sample.period != sample->period)
        return;
    sleeper.sample.header = sample->header;
    USP_AUTO_FREE struct usp_copied_thread *copy = USP_NEW(struct usp_copied_thread);
    add_sleeper(waits, &sleeper.sample, copy);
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

void usp_sleepers_add(struct usp_perf_session *session, const struct usp_bpf_program *program,
                      const struct usp_engine_options *options, struct usp_waits *waits)
{
    USP_AUTO_FREE struct usp_copied_thread *copy = USP_NEW(struct usp_copied_thread);
    int32_t *pids = processes_of(waits->tasks, options);
    USP_EACH (pid, pids) {
        int32_t *tids = *pid == getpid() ? NULL : usp_proc_threads(*pid);
        USP_EACH (tid, tids) {
            struct usp_bpf_sleeper sleeper;
            session->events.drain(session->events.owner);
            if (hmgeti(waits->threads, *tid) < 0 &&
                usp_bpf_program_find_sleeper(program, *tid, &sleeper))
                add_sleeper(waits, &sleeper.sample, copy);
        }
        arrfree(tids);
    }
    arrfree(pids);
}
