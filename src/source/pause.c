#include "source/pause.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "source/interrupted_call.h"
#include "source/proc.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* An alarm can come just before the call that it was to interrupt. */
    ALARM_INTERVAL_NS = 1000000,
    SHORTEST_TURN_NS = 100000,
    SEIZE_PATIENCE_NS = 20000000,
    /*
     * Never collect a stop: that clears the kernel's note of the signal that the thread was about
     * to get, which would then be lost if this process were killed.
     */
    PEEK = WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD,
};

/* Hands a held thread that has ended back to its parent. Returns false if that is this process. */
static bool bury(const struct usp_pauser *pauser, int32_t tid)
{
    siginfo_t info;
    return tid != pauser->child &&
           waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | __WALL | __WNOTHREAD) == 0;
}

/*
 * exec keeps tracers out while it waits for the other threads to be gone, and one that is held is
 * not gone until it is buried. Without this, that wait and PTRACE_SEIZE would block each other.
 */
static void on_alarm(int signal_number, siginfo_t *alarm, void *context)
{
    (void)signal_number, (void)context;
    struct usp_pauser *pauser = alarm->si_value.sival_ptr;
    if (alarm->si_code != SI_TIMER || !pauser->is_seizing)
        return;
    int saved_errno = errno;
    USP_EACH (tid, pauser->held) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)*tid, &info, PEEK | WNOHANG) == 0 && info.si_pid &&
            info.si_code != CLD_TRAPPED)
            bury(pauser, *tid);
    }
    errno = saved_errno;
}

/* 0 turns it off. */
static void set_alarm(struct usp_pauser *pauser, uint64_t time_ns)
{
    struct itimerspec times = {usp_timespec(ALARM_INTERVAL_NS), usp_timespec(time_ns)};
    timer_settime(pauser->alarm, TIMER_ABSTIME, &times, NULL);
}

/*
 * A thread stays paused for as long as this one queues for a CPU. From Linux 6.12 on, one that asks
 * for short turns goes first when it wakes, and gets no larger share; older kernels ignore it.
 */
static void ask_for_short_turns(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0}; /* struct sched_attr, whose header clashes with sched.h */
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_TURN_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run(void *context)
{
    struct usp_pauser *pauser = context;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SIGALRM,
                             .sigev_value.sival_ptr = pauser,
                             ._sigev_un._tid = gettid()};
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
    /* The kernel refuses a timer for want of memory. */
    usp_allocated(timer_create(CLOCK_MONOTONIC, &event, &pauser->alarm) ? NULL : pauser);
    ask_for_short_turns();
    pauser->work(pauser->context);
    timer_delete(pauser->alarm);
    arrfree(pauser->held);
    return NULL;
}

bool usp_pauser_start(struct usp_pauser *pauser, struct usp_error *error)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    int cause = pthread_create(&pauser->thread, NULL, run, pauser);
    return !cause || usp_fail(error, "cannot start a thread: %s", strerror(cause));
}

void usp_pauser_join(struct usp_pauser *pauser)
{
    pthread_join(pauser->thread, NULL);
}

/*
 * Returns the id by which the thread is now traced, or 0 with errno set. exec gives a thread its
 * leader's id, and can do so before, during or after PTRACE_SEIZE.
 */
static int32_t seize_and_interrupt(struct usp_task_id task)
{
    bool is_seized = ptrace(PTRACE_SEIZE, task.tid, NULL, NULL) == 0;
    int cause = errno;
    /* This works on any tracee of ours, such as one that was seized under its former id. */
    if (ptrace(PTRACE_INTERRUPT, task.tid, NULL, NULL) == 0)
        return task.tid;
    errno = cause;
    if (!is_seized)
        return 0;
    return ptrace(PTRACE_INTERRUPT, task.pid, NULL, NULL) == 0 ? task.pid : task.tid;
}

bool usp_pause_request(struct usp_pauser *pauser, struct usp_task_id task)
{
    bool holds_others = arrlenu(pauser->held);
    pauser->is_seizing = holds_others;
    if (holds_others)
        set_alarm(pauser, usp_now_ns() + SEIZE_PATIENCE_NS);
    int32_t tid = seize_and_interrupt(task);
    int cause = errno;
    if (holds_others)
        set_alarm(pauser, 0);
    pauser->is_seizing = false;
    if (tid && !usp_pause_is_held(pauser, tid))
        arrput(pauser->held, tid);
    errno = cause;
    return tid;
}

bool usp_pause_is_held(const struct usp_pauser *pauser, int32_t tid)
{
    return usp_proc_is_among(tid, pauser->held);
}

static void forget(struct usp_pauser *pauser, int32_t tid)
{
    for (size_t i = arrlenu(pauser->held); i-- > 0;)
        if (pauser->held[i] == tid)
            arrdelswap(pauser->held, i);
}

bool usp_pause_insist(struct usp_pauser *pauser, int32_t tid)
{
    if (!usp_pause_is_held(pauser, tid))
        return false;
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0)
        return true;
    forget(pauser, tid);
    return false;
}

/* Leaves si_pid 0 if no held thread has stopped or ended by the deadline. */
static siginfo_t peek(struct usp_pauser *pauser, uint64_t deadline_ns)
{
    siginfo_t info = {0};
    int result = waitid(P_ALL, 0, &info, PEEK | WNOHANG);
    if (result == 0 && !info.si_pid && usp_now_ns() < deadline_ns) {
        set_alarm(pauser, deadline_ns);
        result = waitid(P_ALL, 0, &info, PEEK);
        set_alarm(pauser, 0);
    }
    if (result != 0 && errno == ECHILD) /* exec takes a thread's id away with no notice */
        USP_CLEAR(pauser->held);
    return info;
}

bool usp_pause_await(struct usp_pauser *pauser, uint64_t deadline_ns, struct usp_pause *pause)
{
    while (arrlenu(pauser->held)) {
        siginfo_t info = peek(pauser, deadline_ns);
        if (!info.si_pid)
            return false;
        if (info.si_code == CLD_TRAPPED) {
            bool is_event = info.si_status >> 8;
            *pause = (struct usp_pause){info.si_pid, is_event ? 0 : info.si_status};
            return true;
        }
        if (!bury(pauser, info.si_pid))
            return false;
        forget(pauser, info.si_pid);
    }
    return false;
}

void usp_pause_release(struct usp_pauser *pauser, const struct usp_pause *pause)
{
    usp_restart_interrupted_call(pause->tid);
    /* If it has been killed meanwhile, it is still held, and will have to be buried. */
    if (ptrace(PTRACE_DETACH, pause->tid, NULL, (long)pause->signal_number) == 0)
        forget(pauser, pause->tid);
}

bool usp_pause_explain_refusal(int32_t tid, int cause, struct usp_error *error)
{
    enum {
        ONLY_DESCENDANTS = 1
    };
    struct usp_proc_status status;
    long scope = 0;
    if (!usp_proc_status(tid, &status) || status.state == 'Z')
        return usp_fail(error, "process %d has ended", tid);
    if (status.tracer)
        return usp_fail(error, "process %d is already traced by process %d", tid, status.tracer);
    if (geteuid() != 0 && status.user != geteuid())
        return usp_fail(error, "process %d is another user's; run as that user or as root", tid);
    usp_proc_kernel_setting("yama/ptrace_scope", &scope);
    if (scope > ONLY_DESCENDANTS || (scope == ONLY_DESCENDANTS && geteuid() != 0))
        return usp_fail(error,
                        "cannot trace process %d: kernel.yama.ptrace_scope is %ld; run as root, or "
                        "allow it with: sudo sysctl kernel.yama.ptrace_scope=0",
                        tid, scope);
    return usp_fail(
        error,
        "cannot trace process %d: %s: it is privileged, or a seccomp filter or security "
        "module forbids it; run as root, and give a container --cap-add SYS_PTRACE",
        tid, strerror(cause));
}
