/* Polls /proc, without disturbing a thread, to learn whether it has run and where it waits. */
#pragma once

#include "os/proc.h"

/* If descriptors are scarce, both are -1 and the files are opened for each read. */
struct usp_thread_watch {
    struct usp_task_id task;
    int schedule_fd;
    int call_fd;
};

#define USP_NO_THREAD_WATCH ((struct usp_thread_watch){.schedule_fd = -1, .call_fd = -1})

/* Sets errno on failure. The watch may be deinitialised even then. */
bool usp_thread_watch_init(struct usp_thread_watch *watch, struct usp_task_id task);
void usp_thread_watch_deinit(struct usp_thread_watch *watch);

struct usp_thread_progress {
    uint64_t cpu_ns;     /* while the thread is on a CPU, this lags by up to a scheduler tick */
    uint64_t queued_ns;  /* ready to run, and waiting for a CPU */
    uint64_t timeslices; /* how often it has been scheduled onto a CPU */
};

/* Returns false once the thread has gone. */
bool usp_thread_progress(const struct usp_thread_watch *watch,
                         struct usp_thread_progress *progress);

static inline bool usp_thread_has_run(struct usp_thread_progress before,
                                      struct usp_thread_progress after)
{
    return before.timeslices != after.timeslices || before.cpu_ns != after.cpu_ns;
}

enum usp_thread_state {
    USP_THREAD_HIDDEN,  /* its state cannot be read, and errno says why */
    USP_THREAD_RUNNING, /* or runnable */
    USP_THREAD_WAITING,
    USP_THREAD_STACKLESS, /* it has ended, or is a kernel thread */
};

enum {
    USP_CALL_ARGUMENTS = 6
};

/* The only user registers that /proc shows for a waiting thread. */
struct usp_waiting_place {
    int64_t call_number; /* -1 outside a system call, as in a page fault */
    uint64_t arguments[USP_CALL_ARGUMENTS];
    uint64_t sp;
    uint64_t pc;
};

enum usp_thread_state usp_thread_state(const struct usp_thread_watch *watch,
                                       struct usp_waiting_place *place);
