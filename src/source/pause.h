/*
 * Pauses threads with ptrace. A thread is traced only while it is held, and it runs on with all its
 * signals however this process ends. One that job control had stopped stays stopped.
 */
#pragma once

#include "base/error.h"
#include "source/tasks.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

/* ptrace ties a tracee to one thread, and only that thread's end frees one that never stops. */
struct usp_pauser {
    /* Its owner sets these. */
    void (*work)(void *context); /* runs on that thread, and makes the calls below */
    void *context;
    int32_t child; /* a child of this process whose exit status must be left to it, or 0 */

    pthread_t thread;
    timer_t alarm;
    int32_t *held; /* stb_ds array */
    volatile sig_atomic_t is_seizing;
};

/* It takes over SIGALRM, and has stops raise no SIGCHLD. */
bool usp_pauser_start(struct usp_pauser *pauser, struct usp_error *error);
/* Waits for the work to return. Whatever it still holds is let go. */
void usp_pauser_join(struct usp_pauser *pauser);

struct usp_pause {
    int32_t tid;
    int signal_number; /* that it was about to get, or 0 */
};

/*
 * Asks a thread to stop, and holds it from now on. One that was in exec stops under its leader's
 * id. Sets errno on failure.
 */
bool usp_pause_request(struct usp_pauser *pauser, struct usp_task_id task);
bool usp_pause_is_held(const struct usp_pauser *pauser, int32_t tid);
/*
 * Asks a held thread again, since after an exec its id can be that of one which has no request.
 * Returns whether the id is still held.
 */
bool usp_pause_insist(struct usp_pauser *pauser, int32_t tid);
/* Waits for any held thread to stop. Returns false at the deadline, or once none is held. */
bool usp_pause_await(struct usp_pauser *pauser, uint64_t deadline_ns, struct usp_pause *pause);
void usp_pause_release(struct usp_pauser *pauser, const struct usp_pause *pause);

/* Says why ptrace, or reading /proc, was refused for a thread with this errno. Returns false. */
bool usp_pause_explain_refusal(int32_t tid, int cause, struct usp_error *error);
