/*
 * The threads that usp-tracer is attached to. A thread stays in the list until Linux has detached
 * it, even if it is killed, because an exec in its process waits for it to be reaped.
 */
#pragma once

#include "os/tracer/messages.h"
#include "os/tracer/repair.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    USP_ANY_EVENT = WEXITED | WSTOPPED | WNOHANG | __WALL /* for waitid */
};

enum usp_tracee_phase {
    USP_TRACEE_ASKED,     /* it has been asked to stop */
    USP_TRACEE_EXECED,    /* it will stop again at the new program's start */
    USP_TRACEE_REPAIRING, /* it runs in the kernel, so its user stack does not change */
    USP_TRACEE_STOPPED,   /* it can be detached */
    USP_TRACEE_KILLED,    /* it was killed while stopped, so the detach failed */
};

struct usp_tracee {
    struct usp_task_id task;
    enum usp_tracee_phase phase;
    struct usp_pause *unanswered;
    struct usp_pause *holder; /* a pause that has been answered, but not yet released */
    uint64_t seized_ns;
    bool is_in_all_stop; /* see all_stop.h */
    bool is_leak_checker;
    int signal_number; /* to deliver when it is detached */
    struct usp_thread_registers registers;
    struct usp_repair repair;
};

/* An stb_ds array. It is global because the handler of SIGCHLD needs it. */
extern struct usp_tracee **usp_tracees;

/* Installs the handler of SIGCHLD. Keep the signal blocked, except in waits under this mask. */
void usp_tracees_init(void);
sigset_t usp_all_but_child_signal(void);

struct usp_tracee *usp_tracee_find(int32_t tid);
struct usp_tracee *usp_tracee_add(struct usp_task_id task);
void usp_tracee_remove(struct usp_tracee *tracee);

/* Attaches, and asks the thread to stop. Returns NULL, with errno set, on failure. */
struct usp_tracee *usp_tracee_seize(struct usp_task_id task);
/* The tracee must be ready. It is removed from the list, unless it has been killed. */
void usp_tracee_detach(struct usp_tracee *tracee);

static inline bool usp_tracee_is_ready(const struct usp_tracee *tracee)
{
    return tracee->phase == USP_TRACEE_STOPPED && !tracee->holder;
}
