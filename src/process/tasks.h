/* The processes and threads of a profile, as they are at one moment of it. A zeroed set is empty.
 */
#pragma once

#include "runtime/runtime.h"

enum {
    USP_COMM_SIZE = 64,
    USP_EXITS_REMEMBERED = 1024
};

struct usp_process {
    int32_t pid;
    struct usp_space space;
    bool in_exec; /* its user registers may still be those of the old program */
    size_t thread_count;
    int32_t parent_pid; /* 0 if its birth was not seen */

    /* The rest serves only while the processes run. */
    struct usp_runtime runtime;
    bool knows_mappings; /* from its exec, its parent or /proc, and no news has been lost since */
    uint64_t read_at_ns; /* when /proc gave them */
    uint64_t image_id;   /* as the eBPF program last saw it, or 0 */
    uint64_t code_pages; /* the same */
    bool lacks_news;     /* some of its threads have no event that reports their mappings */
    /* Spans the addresses at which one file has lately given way to other code. */
    struct usp_range reused;
    uint64_t reused_at_ns;
    uint64_t reviewed_at_ns; /* see perf_tidy.c */
    bool was_gone;
};

/* From exec until the new program starts, the saved user registers are the old program's. */
static inline bool usp_process_is_in_exec(struct usp_process *process, uint64_t pc)
{
    if (process->in_exec && usp_space_find(&process->space, pc))
        process->in_exec = false;
    return process->in_exec;
}

struct usp_thread {
    struct usp_process *process;
    char comm[USP_COMM_SIZE];
    uint64_t exit_number; /* 0 while it lives */
};

struct usp_tasks {
    struct {
        int32_t key;
        struct usp_process *value;
    } * processes;
    struct {
        int32_t key;
        struct usp_thread value;
    } * threads;
    /* Samples can follow a thread's exit, so the last few that ended are kept. */
    int32_t exited[USP_EXITS_REMEMBERED];
    uint64_t exit_count;
};

void usp_tasks_deinit(struct usp_tasks *tasks);

/* Makes the thread and its process if they are new. The result holds until the next call. */
struct usp_thread *usp_tasks_thread(struct usp_tasks *tasks, int32_t pid, int32_t tid);
/* Of all processes together. It takes a look at each thread. */
size_t usp_tasks_mapping_count(const struct usp_tasks *tasks);
bool usp_tasks_has_thread(struct usp_tasks *tasks, int32_t tid);

struct usp_task_id {
    int32_t pid;
    int32_t tid;
};

/* A new thread, or a new process; either id may have been used before. */
void usp_tasks_fork(struct usp_tasks *tasks, struct usp_task_id parent, struct usp_task_id child,
                    bool inherits_mappings);
void usp_tasks_rename(struct usp_tasks *tasks, struct usp_task_id task, const char *comm,
                      bool is_exec);
void usp_tasks_exit(struct usp_tasks *tasks, struct usp_task_id task);
