#include "engine/ebpf/sleepers.h"

#include "engine/ebpf/finish.h"
#include "os/proc.h"
#include "process/perf_live.h"

#include <unistd.h>

/* Its stack is read as it stands, so that holds only if it has slept throughout. */
static void add_sleeper(struct usp_waits *waits, const struct usp_bpf_sample *sample,
                        struct usp_thread_copy *copy)
{
    struct usp_perf_tracker *tracker = waits->tracker;
    struct usp_task_id task = {sample->pid, sample->tid};
    usp_perf_live_meet(tracker, task);
    usp_kernel_frames_of_sample(sample, &tracker->stack);
    if (usp_registers_of_sample(tracker->arch, sample, &copy->registers)) {
        struct usp_process *process =
            usp_tasks_thread(&tracker->tasks, task.pid, task.tid)->process;
        usp_thread_copy_stack(copy, task);
        usp_thread_copy_add_frames(copy, tracker->walker, &process->space, &process->runtime,
                                   &tracker->stack);
    }
    struct usp_observation observation =
        usp_observation_of(sample, USP_EVENT_OFF_CPU, &tracker->stack);
    observation.unwound_in = USP_UNWOUND_IN_USER_SPACE;
    if (usp_proc_is_in_sleep(task, sample->period))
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

void usp_sleepers_add(struct usp_perf_session *session, const struct usp_bpf_program *program,
                      const struct usp_engine_options *options, struct usp_waits *waits)
{
    USP_AUTO_FREE struct usp_thread_copy *copy = USP_NEW(struct usp_thread_copy);
    int32_t *pids = processes_of(&waits->tracker->tasks, options);
    USP_EACH (pid, pids) {
        int32_t *tids = *pid == getpid() ? NULL : usp_proc_threads(*pid);
        USP_EACH (tid, tids) {
            struct usp_bpf_sleeper sleeper;
            session->drain(session->owner);
            if (hmgeti(waits->threads, *tid) < 0 &&
                usp_bpf_program_find_sleeper(program, *tid, &sleeper))
                add_sleeper(waits, &sleeper.sample, copy);
        }
        arrfree(tids);
    }
    arrfree(pids);
}
