#include "process/tasks.h"

#include "base/alloc.h"

#include <stdio.h>

static void leave_process(struct usp_tasks *tasks, struct usp_process *process)
{
    if (--process->thread_count > 0)
        return;
    if (hmget(tasks->processes, process->pid) == process)
        (void)hmdel(tasks->processes, process->pid);
    usp_runtime_deinit(&process->runtime);
    usp_space_deinit(&process->space);
    free(process);
}

static void forget_thread(struct usp_tasks *tasks, int32_t tid)
{
    ptrdiff_t index = hmgeti(tasks->threads, tid);
    if (index < 0)
        return;
    leave_process(tasks, tasks->threads[index].value.process);
    (void)hmdel(tasks->threads, tid);
}

void usp_tasks_deinit(struct usp_tasks *tasks)
{
    for (size_t i = 0; i < hmlenu(tasks->threads); i++)
        leave_process(tasks, tasks->threads[i].value.process);
    hmfree(tasks->threads);
    hmfree(tasks->processes);
}

/* Replaces any thread that had this id. */
static struct usp_thread *add_thread(struct usp_tasks *tasks, struct usp_task_id task)
{
    struct usp_thread thread = {.process = hmget(tasks->processes, task.pid)};
    if (!thread.process) {
        thread.process = USP_NEW(struct usp_process);
        thread.process->pid = task.pid;
        hmput(tasks->processes, task.pid, thread.process);
    }
    thread.process->thread_count++;
    forget_thread(tasks, task.tid);
    /* Until it is told otherwise, a thread has its process's name. */
    ptrdiff_t leader = hmgeti(tasks->threads, task.pid);
    snprintf(thread.comm, sizeof thread.comm, "%s",
             leader >= 0     ? tasks->threads[leader].value.comm
             : task.pid == 0 ? "swapper"
                             : "");
    hmput(tasks->threads, task.tid, thread);
    return &hmgetp(tasks->threads, task.tid)->value;
}

struct usp_thread *usp_tasks_thread(struct usp_tasks *tasks, int32_t pid, int32_t tid)
{
    ptrdiff_t index = hmgeti(tasks->threads, tid);
    if (index >= 0 && tasks->threads[index].value.process == hmget(tasks->processes, pid))
        return &tasks->threads[index].value;
    return add_thread(tasks, (struct usp_task_id){pid, tid});
}

/* Through the threads, which also keep a process whose id has gone to another. */
size_t usp_tasks_mapping_count(const struct usp_tasks *tasks)
{
    double count = 0;
    for (size_t i = 0; i < hmlenu(tasks->threads); i++) {
        const struct usp_process *process = tasks->threads[i].value.process;
        count += (double)arrlenu(process->space.mappings) / (double)process->thread_count;
    }
    return (size_t)count;
}

bool usp_tasks_has_thread(struct usp_tasks *tasks, int32_t tid)
{
    return hmgeti(tasks->threads, tid) >= 0;
}

void usp_tasks_fork(struct usp_tasks *tasks, struct usp_task_id parent, struct usp_task_id child,
                    bool inherits_mappings)
{
    struct usp_thread from = *usp_tasks_thread(tasks, parent.pid, parent.tid);
    struct usp_space space = {0};
    bool is_process = child.pid != parent.pid;
    if (is_process && inherits_mappings)
        usp_space_copy(&from.process->space, &space);
    if (is_process)
        (void)hmdel(tasks->processes, child.pid);
    struct usp_thread *thread = add_thread(tasks, child);
    snprintf(thread->comm, sizeof thread->comm, "%s", from.comm);
    if (is_process) {
        thread->process->space = space;
        thread->process->parent_pid = parent.pid;
    }
}

void usp_tasks_rename(struct usp_tasks *tasks, struct usp_task_id task, const char *comm,
                      bool is_exec)
{
    struct usp_thread *thread = usp_tasks_thread(tasks, task.pid, task.tid);
    snprintf(thread->comm, sizeof thread->comm, "%s", comm);
    if (is_exec) {
        /* A thread that execs takes over the id of the leader, which has just exited. */
        thread->exit_number = 0;
        thread->process->in_exec = thread->process->knows_mappings = true;
        thread->process->image_id = 0;
        thread->process->reused = (struct usp_range){0};
        usp_runtime_deinit(&thread->process->runtime);
        usp_space_deinit(&thread->process->space);
    }
}

void usp_tasks_exit(struct usp_tasks *tasks, struct usp_task_id task)
{
    uint64_t number = ++tasks->exit_count;
    int32_t *oldest = &tasks->exited[number % USP_EXITS_REMEMBERED];
    if (number > USP_EXITS_REMEMBERED &&
        hmget(tasks->threads, *oldest).exit_number == number - USP_EXITS_REMEMBERED)
        forget_thread(tasks, *oldest);
    *oldest = task.tid;
    usp_tasks_thread(tasks, task.pid, task.tid)->exit_number = number;
}
