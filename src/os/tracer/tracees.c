#include "os/tracer/tracees.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <errno.h>
#include <sys/ptrace.h>

struct usp_tracee **usp_tracees;
static volatile sig_atomic_t is_seizing;

/*
 * Reaps dead tracees during PTRACE_SEIZE, to avoid a deadlock. An exec blocks PTRACE_SEIZE while it
 * waits for the process's other threads to be gone, and a tracee is not gone until it is reaped.
 */
static void on_child_signal(int signal_number)
{
    (void)signal_number;
    int saved_errno = errno;
    for (size_t i = 0; is_seizing && i < arrlenu(usp_tracees); i++) {
        struct usp_task_id task = usp_tracees[i]->task;
        siginfo_t event = {0};
        if (task.tid != task.pid &&
            waitid(P_PID, (id_t)task.tid, &event, USP_ANY_EVENT | WNOWAIT) == 0 && event.si_pid &&
            event.si_code != CLD_TRAPPED)
            waitid(P_PID, (id_t)task.tid, &event, USP_ANY_EVENT);
    }
    errno = saved_errno;
}

void usp_tracees_init(void)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child_signal}, NULL);
}

sigset_t usp_all_but_child_signal(void)
{
    sigset_t mask;
    sigfillset(&mask);
    sigdelset(&mask, SIGCHLD);
    return mask;
}

struct usp_tracee *usp_tracee_find(int32_t tid)
{
    USP_EACH (tracee, usp_tracees)
        if ((*tracee)->task.tid == tid)
            return *tracee;
    return NULL;
}

struct usp_tracee *usp_tracee_add(struct usp_task_id task)
{
    struct usp_tracee *tracee = USP_NEW(struct usp_tracee);
    tracee->task = task;
    tracee->seized_ns = usp_now_ns();
    arrput(usp_tracees, tracee);
    return tracee;
}

void usp_tracee_remove(struct usp_tracee *tracee)
{
    for (size_t i = arrlenu(usp_tracees); i-- > 0;)
        if (usp_tracees[i] == tracee)
            arrdelswap(usp_tracees, i);
    free(tracee);
}

struct usp_tracee *usp_tracee_seize(struct usp_task_id task)
{
    sigset_t mask = usp_all_but_child_signal();
    sigset_t old_mask;
    is_seizing = true;
    sigprocmask(SIG_SETMASK, &mask, &old_mask);
    bool is_seized =
        ptrace(PTRACE_SEIZE, task.tid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) == 0;
    int cause = errno;
    /*
     * An exec can give a thread its leader's id before, during or after PTRACE_SEIZE. This id may
     * therefore name a thread that was seized under its former id, or the seized thread may just
     * have given this id up.
     */
    if (ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL) == 0)
        is_seized = true;
    else if (is_seized)
        ptrace(PTRACE_INTERRUPT, task.pid, NULL, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    is_seizing = false;
    errno = cause;
    return is_seized ? usp_tracee_add(task) : NULL;
}

void usp_tracee_detach(struct usp_tracee *tracee)
{
    tracee->phase = USP_TRACEE_KILLED;
    tracee->is_in_all_stop = false;
    if (ptrace(PTRACE_DETACH, tracee->task.tid, NULL, (long)tracee->signal_number) == 0)
        usp_tracee_remove(tracee);
}
