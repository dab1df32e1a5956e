/*
 * The threads that usp-tracer is attached to. Each stays in the list until Linux has let go of it,
 * even if it is killed: an exec in its process waits for it to be collected.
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
    USP_TRACEE_ASKED,     /* to stop */
    USP_TRACEE_EXECED,    /* and asked to stop again, at the new program's start */
    USP_TRACEE_REPAIRING, /* it runs in the kernel, and its stack stands still */
    USP_TRACEE_STOPPED,   /* and ready to be let go */
    USP_TRACEE_KILLED,    /* while it was stopped, so that it could not be let go */
};

struct usp_tracee {
    struct usp_task_id task;
    enum usp_tracee_phase phase;
    struct usp_pause *unanswered;
    struct usp_pause *holder; /* that has been answered, and not yet released */
    uint64_t seized_ns;
    bool is_in_all_stop; /* see all_stop.h */
    bool is_leak_checker;
    int signal_number; /* that it is to get as it is let go */
    struct usp_thread_registers registers;
    struct usp_repair repair;
};

/* An stb_ds array. It is global because the handler of SIGCHLD needs it. */
extern struct usp_tracee **usp_tracees;

/* Installs that handler. The signal must be blocked, but for waits under this mask. */
void usp_tracees_init(void);
sigset_t usp_all_but_child_signal(void);

struct usp_tracee *usp_tracee_find(int32_t tid);
struct usp_tracee *usp_tracee_add(struct usp_task_id task);
void usp_tracee_remove(struct usp_tracee *tracee);

/* Attaches, and asks the thread to stop. Returns NULL, with errno set, on failure. */
struct usp_tracee *usp_tracee_seize(struct usp_task_id task);
/* Takes a tracee that is ready, and removes it unless it has been killed. */
void usp_tracee_detach(struct usp_tracee *tracee);

static inline bool usp_tracee_is_ready(const struct usp_tracee *tracee)
{
    return tracee->phase == USP_TRACEE_STOPPED && !tracee->holder;
}
