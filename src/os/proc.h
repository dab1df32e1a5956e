/* What /proc says of a running process. */
#pragma once

#include "walk/module.h"

enum {
    USP_COMM_SIZE = 64
};

struct usp_task_id {
    int32_t pid;
    int32_t tid;
};

/* A mapping as /proc or a perf record reports it. Its process is `identity.pid`. */
struct usp_mapping_event {
    struct usp_range addresses;
    uint64_t offset;
    uint64_t time_ns; /* 0 if it is unknown, or now */
    bool executable;
    struct usp_module_identity identity;
};

struct usp_proc_status {
    char state; /* as ps shows it */
    int32_t pid;
    int32_t parent;
    int32_t tracer;
    uint32_t user; /* the effective one */
};

/* Returns false if there is no such thread. */
bool usp_proc_status(int32_t tid, struct usp_proc_status *status);

/* In each, bit n - 1 stands for signal n. */
struct usp_proc_signals {
    uint64_t pending; /* for the thread or for its process */
    uint64_t blocked;
    uint64_t ignored;
    uint64_t caught;
};

struct usp_proc_signals usp_proc_signals(int32_t tid);
/* The id that the thread has in its own pid namespace; `tid` itself once it has gone. */
int32_t usp_proc_inner_id(int32_t tid);
/* How often the thread has left a CPU of its own accord, a ptrace stop included. */
uint64_t usp_proc_sleep_count(struct usp_task_id task);
/* Whether it is asleep, and that count is `count`. */
bool usp_proc_is_in_sleep(struct usp_task_id task, uint64_t count);
/* Whether the thread is gone or a zombie. */
bool usp_proc_has_ended(int32_t tid);
/* Whether it is in a wait from which ptrace cannot rouse it. */
bool usp_proc_is_uninterruptible(int32_t tid);
/* The process that a thread belongs to, or 0 if there is no such thread. */
int32_t usp_proc_process_of(int32_t tid);
/* An stb_ds array, which is empty once the process has gone. */
int32_t *usp_proc_threads(int32_t pid);
/* The length of that array, found without listing them. */
size_t usp_proc_thread_count(int32_t pid);
/* All of them, as an stb_ds array. */
int32_t *usp_proc_processes(void);
/* Empty once the thread has gone. */
void usp_proc_comm(struct usp_task_id task, char comm[USP_COMM_SIZE]);
/* What the variable was set to when the process began. From malloc, or NULL. */
char *usp_proc_environment_variable(struct usp_task_id task, const char *name);

struct usp_descendant {
    int32_t pid;
    int32_t parent;
    int32_t group;
    int exit_signal;
    uint64_t start_ns;        /* by CLOCK_BOOTTIME, to 10 ms */
    uint64_t cpu_ns;          /* of all its threads, living or not, to 10 ms */
    uint64_t children_cpu_ns; /* of the descendants that it has collected */
};

/* Returns false if there is no such process. A thread's id gives its own start. */
bool usp_proc_descendant(int32_t pid, struct usp_descendant *process);
/* The last that the thread has started, of those that are not yet collected; or 0. */
int32_t usp_proc_newest_child(struct usp_task_id task);
/* All of those, in two steps, of which the second is quick and can be repeated. An stb_ds array. */
int usp_proc_open_children(struct usp_task_id task);
int32_t *usp_proc_children(int children_fd);

/*
 * The processes below `root`, parents first, as an stb_ds array. Those in the stb_ds array `spared`
 * are left out, with all that are below them.
 */
struct usp_descendant *usp_proc_descendants(int32_t root, const int32_t *spared);
/* Whether the stb_ds array `ids` holds `id`. */
bool usp_proc_is_among(int32_t id, const int32_t *ids);

typedef void usp_mapping_visitor(void *context, const struct usp_mapping_event *mapping);

/* Visits the executable mappings of the task's process. Returns false, with errno set, on failure.
 */
bool usp_proc_mappings(struct usp_task_id task, usp_mapping_visitor *visit, void *context);

/* These two are from malloc. The second is the link to the file that is mapped just there. */
char *usp_proc_task_path(struct usp_task_id task, const char *name);
char *usp_proc_mapping_path(int32_t tid, struct usp_range addresses);

/* A number under /proc/sys/kernel. */
bool usp_proc_kernel_setting(const char *name, long *value);
