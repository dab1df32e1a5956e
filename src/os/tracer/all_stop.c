#include "os/tracer/all_stop.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "os/proc.h"
#include "os/tracer/system_calls.h"
#include "os/tracer/tracees.h"

#include <sched.h>

enum {
    PATIENCE_MS = 100,            /* with a thread that does not stop */
    RUNNABLE_PATIENCE_MS = 10000, /* if all that it lacks is a CPU */
};

struct thread {
    struct usp_thread_watch watch;
    int children_fd;
    int32_t *children; /* stb_ds array of those that it had when it was looked at */
};

/* The threads of a process that are not yet traced. The stb_ds arrays have the leader first. */
struct survey {
    int32_t pid;
    size_t thread_count; /* traced or not */
    struct thread *all;
    struct thread *running;
    struct thread *waiting;
    bool has_unstoppable; /* a thread whose wait a stop would harm */
    bool has_checker;
};

/* This is the slow part, so that the looks that follow are quick. */
static struct survey open_survey(int32_t pid)
{
    int32_t *tids = usp_proc_threads(pid);
    struct survey survey = {.pid = pid, .thread_count = arrlenu(tids)};
    USP_EACH (tid, tids) {
        if (usp_tracee_find(*tid))
            continue;
        struct usp_task_id task = {pid, *tid};
        struct thread thread = {.children_fd = usp_proc_open_children(task)};
        usp_thread_watch_init(&thread.watch, task);
        arrput(survey.all, thread);
    }
    arrfree(tids);
    return survey;
}

static void close_survey(struct survey *survey)
{
    USP_EACH (thread, survey->all) {
        usp_thread_watch_deinit(&thread->watch);
        usp_close_at(&thread->children_fd);
        arrfree(thread->children);
    }
    arrfree(survey->all);
    arrfree(survey->running);
    arrfree(survey->waiting);
}

static void look_at_threads(struct survey *survey, const struct usp_arch *arch)
{
    USP_EACH (thread, survey->all) {
        struct usp_waiting_place place;
        enum usp_thread_state state = usp_thread_state(&thread->watch, &place);
        thread->children = usp_proc_children(thread->children_fd);
        survey->has_checker |= thread->children && usp_is_leak_checker(arrlast(thread->children));
        if (state == USP_THREAD_RUNNING)
            arrput(survey->running, *thread);
        else if (state == USP_THREAD_WAITING &&
                 usp_wait_survives_stop(arch, thread->watch.task, &place))
            arrput(survey->waiting, *thread);
        else
            survey->has_unstoppable |= state == USP_THREAD_WAITING;
    }
}

/*
 * A checker that has only just been cloned has yet to attach, and can be made to wait with the
 * threads. There is no time to ask first whether a new child is one. Returns true if it was.
 */
static bool catch_checker(const struct thread *threads)
{
    USP_EACH (thread, threads) {
        int32_t *children = usp_proc_children(thread->children_fd);
        int32_t child = children ? arrlast(children) : 0;
        arrfree(children);
        if (!child || usp_proc_is_among(child, thread->children) || usp_tracee_find(child))
            continue;
        struct usp_tracee *tracee = usp_tracee_seize((struct usp_task_id){child, child});
        if (!usp_is_leak_checker(child))
            continue;
        if (tracee) {
            tracee->task.pid = thread->watch.task.pid;
            tracee->is_in_all_stop = true;
            tracee->is_leak_checker = true;
        }
        return true;
    }
    return false;
}

/* Nothing slow comes between one seizure and the next. Returns false if a thread runs on. */
static bool seize_together(const struct thread *threads)
{
    if (catch_checker(threads))
        return false;
    int32_t free_tid = 0;
    USP_EACH (thread, threads) {
        struct usp_tracee *tracee = free_tid ? NULL : usp_tracee_seize(thread->watch.task);
        if (tracee)
            tracee->is_in_all_stop = true;
        else if (!free_tid && !usp_proc_has_ended(thread->watch.task.tid))
            free_tid = thread->watch.task.tid;
    }
    return !catch_checker(threads) && !free_tid;
}

/*
 * The leader is first among equals because it is the likeliest to call exit, and the first that a
 * checker attaches to. Waiting threads come last: one that is woken can take the tracer's CPU.
 */
static bool seize_all(const struct survey *survey)
{
    return !survey->has_checker && seize_together(survey->running) &&
           seize_together(survey->waiting);
}

static size_t count_tracees(int32_t pid)
{
    size_t count = 0;
    USP_EACH (tracee, usp_tracees)
        count += (*tracee)->task.pid == pid;
    return count;
}

void usp_all_stop_add_new_threads(int32_t pid, const struct usp_arch *arch)
{
    if (usp_proc_thread_count(pid) <= count_tracees(pid))
        return;
    struct survey survey = open_survey(pid);
    look_at_threads(&survey, arch);
    seize_all(&survey);
    close_survey(&survey);
}

enum usp_pause_outcome usp_all_stop_begin(const struct usp_pause_request *request)
{
    struct survey survey = open_survey(request->task.pid);
    /* A thread is least likely to lose its CPU at the start of a turn. */
    sched_yield();
    look_at_threads(&survey, request->arch);
    enum usp_pause_outcome outcome = USP_PAUSE_PUT_OFF;
    if (survey.has_unstoppable && !survey.has_checker && !request->is_one_off) {
        outcome = USP_PAUSE_SPARED_FOR_LEAK_CHECK;
    } else if (usp_proc_thread_count(survey.pid) == survey.thread_count && seize_all(&survey)) {
        outcome = USP_PAUSE_TAKEN;
        usp_all_stop_add_new_threads(survey.pid, request->arch);
    }
    close_survey(&survey);
    return outcome;
}

static bool is_member(const struct usp_tracee *tracee, int32_t pid)
{
    return tracee->is_in_all_stop && tracee->task.pid == pid;
}

/* A transfer that is being finished may need the other threads, so it cannot be waited for. */
static bool is_awaited(const struct usp_tracee *tracee, int32_t pid)
{
    return is_member(tracee, pid) && !usp_tracee_is_ready(tracee) &&
           tracee->phase != USP_TRACEE_REPAIRING;
}

static bool has_stopped(int32_t pid)
{
    USP_EACH (tracee, usp_tracees)
        if (is_awaited(*tracee, pid))
            return false;
    return true;
}

/* How long the tracee has kept the tracer waiting, or 0 once it is ready. */
static uint64_t delay_ms(const struct usp_tracee *tracee, uint64_t now_ns)
{
    return usp_tracee_is_ready(tracee) ? 0 : (now_ns - tracee->seized_ns) / USP_NS_PER_MS;
}

/*
 * On a busy machine a thread can wait long for the CPU that it needs in order to stop, and others
 * may sleep on a lock that it holds. So the all-stop is given up early only if every awaited thread
 * is in an uninterruptible sleep.
 */
static bool is_overdue(int32_t pid, uint64_t now_ns)
{
    uint64_t longest_ms = 0;
    USP_EACH (tracee, usp_tracees)
        if (is_member(*tracee, pid))
            longest_ms = USP_MAX(longest_ms, delay_ms(*tracee, now_ns));
    if (longest_ms < PATIENCE_MS)
        return false;
    USP_EACH (tracee, usp_tracees)
        if (is_awaited(*tracee, pid) && !usp_proc_is_uninterruptible((*tracee)->task.tid))
            return longest_ms >= RUNNABLE_PATIENCE_MS;
    return true;
}

/* The likelier one is to attach to the others, the later it goes. */
static void detach_one_by_one(int32_t pid)
{
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = arrlenu(usp_tracees); i-- > 0;) {
            struct usp_tracee *tracee = usp_tracees[i];
            if (!is_member(tracee, pid) ||
                (tracee->is_leak_checker ? 2 : tracee->task.tid == pid) != turn)
                continue;
            tracee->is_in_all_stop = false;
            if (usp_tracee_is_ready(tracee))
                usp_tracee_detach(tracee);
        }
    }
}

/*
 * A thread that is detached can take the tracer's CPU, and begin a check while the others are still
 * traced. So they go with the tracing thread's exit, once all its other tracees can go too.
 */
enum usp_all_stop_state usp_all_stop_review(void)
{
    bool are_all_ready = true;
    bool can_all_get_ready = true;
    int32_t *pids = NULL;
    int32_t overdue_pid = 0;
    uint64_t now_ns = usp_now_ns();
    USP_EACH (entry, usp_tracees) {
        const struct usp_tracee *tracee = *entry;
        bool is_late_outsider = !tracee->is_in_all_stop && delay_ms(tracee, now_ns) >= PATIENCE_MS;
        are_all_ready &= usp_tracee_is_ready(tracee);
        can_all_get_ready &=
            tracee->phase != USP_TRACEE_REPAIRING && !tracee->signal_number && !is_late_outsider;
        if (tracee->is_in_all_stop && !usp_proc_is_among(tracee->task.pid, pids))
            arrput(pids, tracee->task.pid);
    }
    USP_EACH (pid, pids)
        if (is_overdue(*pid, now_ns))
            overdue_pid = *pid;
    can_all_get_ready &= !overdue_pid;
    enum usp_all_stop_state state = USP_ALL_STOP_NOT_DUE;
    USP_EACH (pid, pids) {
        bool is_due = has_stopped(*pid);
        if (is_due && can_all_get_ready && count_tracees(*pid) > 1 && are_all_ready)
            state = USP_ALL_STOP_ENDS_WITH_THREAD;
        else if (*pid == overdue_pid ||
                 (is_due && (!can_all_get_ready || count_tracees(*pid) == 1)))
            detach_one_by_one(*pid);
        else if (is_due)
            state = USP_ALL_STOP_AWAITS_OTHERS;
    }
    arrfree(pids);
    return state;
}

/* Unlike a child of fork or vfork, the checker is to end without a signal to its parent. */
bool usp_is_leak_checker(int32_t child)
{
    struct usp_descendant facts;
    return child && usp_proc_descendant(child, &facts) && facts.exit_signal == 0;
}
