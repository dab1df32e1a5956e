#include "os/tracer/all_stop.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "os/proc.h"
#include "os/tracer/system_calls.h"

#include <sched.h>

enum {
    STOP_TIMEOUT_MS = 100,            /* for a thread that does not stop */
    RUNNABLE_STOP_TIMEOUT_MS = 10000, /* for a thread that is only waiting for a CPU */
};

struct thread {
    struct usp_thread_watch watch;
    int children_fd;
    int32_t *children; /* stb_ds array of the children that it had at the scan */
};

/* The threads of a process that are not yet traced. The stb_ds arrays have the leader first. */
struct scan {
    int32_t pid;
    size_t thread_count; /* traced or not */
    struct thread *all;
    struct thread *running;
    struct thread *waiting;
    bool has_unstoppable; /* a thread whose wait a stop would harm */
    bool has_checker;
};

/* Opening the files is the slow part. It is done first, so that reading them later is quick. */
static struct scan open_scan(int32_t pid)
{
    int32_t *tids = usp_proc_threads(pid);
    struct scan scan = {.pid = pid, .thread_count = arrlenu(tids)};
    USP_EACH (tid, tids) {
        if (usp_tracee_find(*tid))
            continue;
        struct usp_task_id task = {pid, *tid};
        struct thread thread = {.children_fd = usp_proc_open_children(task)};
        usp_thread_watch_init(&thread.watch, task);
        arrput(scan.all, thread);
    }
    arrfree(tids);
    return scan;
}

static void close_scan(struct scan *scan)
{
    USP_EACH (thread, scan->all) {
        usp_thread_watch_deinit(&thread->watch);
        usp_close_at(&thread->children_fd);
        arrfree(thread->children);
    }
    arrfree(scan->all);
    arrfree(scan->running);
    arrfree(scan->waiting);
}

static void classify_threads(struct scan *scan, const struct usp_arch *arch)
{
    USP_EACH (thread, scan->all) {
        struct usp_waiting_place place;
        enum usp_thread_state state = usp_thread_state(&thread->watch, &place);
        thread->children = usp_proc_children(thread->children_fd);
        scan->has_checker |= thread->children && usp_is_leak_checker(arrlast(thread->children));
        if (state == USP_THREAD_RUNNING)
            arrput(scan->running, *thread);
        else if (state == USP_THREAD_WAITING &&
                 usp_wait_survives_stop(arch, thread->watch.task, &place))
            arrput(scan->waiting, *thread);
        else
            scan->has_unstoppable |= state == USP_THREAD_WAITING;
    }
}

/* `checker` is NULL if it could not be seized. */
static void add_checker(struct usp_tracee *checker, int32_t pid)
{
    if (!checker)
        return;
    checker->task.pid = pid;
    checker->is_in_all_stop = true;
    checker->is_leak_checker = true;
}

/*
 * Seizes any child that has appeared since the scan, and returns true if it is a leak checker. A
 * checker that has just been cloned has yet to attach, so it can be made to wait with the threads.
 * There is no time to test the child before seizing it.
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
        add_checker(tracee, thread->watch.task.pid);
        return true;
    }
    return false;
}

/* Does nothing slow between one seizure and the next. Returns false if a thread is left running. */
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

/* A thread that is traced for an earlier pause must not go free while the others are traced. */
static void adopt_tracees(int32_t pid)
{
    USP_EACH (tracee, usp_tracees)
        (*tracee)->is_in_all_stop |= (*tracee)->task.pid == pid;
}

/*
 * The leader comes first in its array, because it is the likeliest to call exit and the first that
 * a checker attaches to. Waiting threads come last, since waking them can cost the tracer its CPU.
 */
static bool seize_all(const struct scan *scan)
{
    if (scan->has_checker)
        return false;
    adopt_tracees(scan->pid);
    return seize_together(scan->running) && seize_together(scan->waiting);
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
    struct scan scan = open_scan(pid);
    classify_threads(&scan, arch);
    seize_all(&scan);
    close_scan(&scan);
}

enum usp_pause_outcome usp_all_stop_begin(const struct usp_pause_request *request)
{
    struct scan scan = open_scan(request->task.pid);
    /* The tracer is least likely to lose its CPU at the start of a time slice. */
    sched_yield();
    classify_threads(&scan, request->arch);
    enum usp_pause_outcome outcome = USP_PAUSE_DEFERRED;
    if (scan.has_unstoppable && !scan.has_checker && !request->is_one_off) {
        outcome = USP_PAUSE_SKIPPED_FOR_LEAK_CHECK;
    } else if (usp_proc_thread_count(scan.pid) == scan.thread_count && seize_all(&scan)) {
        outcome = USP_PAUSE_TAKEN;
        usp_all_stop_add_new_threads(scan.pid, request->arch);
    }
    close_scan(&scan);
    return outcome;
}

void usp_all_stop_if_checking(struct usp_tracee *tracee)
{
    int32_t child = usp_proc_newest_child(tracee->task);
    if (!usp_is_leak_checker(child) || usp_tracee_find(child))
        return;
    add_checker(usp_tracee_seize((struct usp_task_id){child, child}), tracee->task.pid);
    tracee->is_in_all_stop = true;
}

static bool is_member(const struct usp_tracee *tracee, int32_t pid)
{
    return tracee->is_in_all_stop && tracee->task.pid == pid;
}

/* A transfer under repair may need the other threads to run, so the all-stop cannot wait for it. */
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
    if (longest_ms < STOP_TIMEOUT_MS)
        return false;
    USP_EACH (tracee, usp_tracees)
        if (is_awaited(*tracee, pid) && !usp_proc_is_uninterruptible((*tracee)->task.tid))
            return longest_ms >= RUNNABLE_STOP_TIMEOUT_MS;
    return true;
}

/*
 * Detaches ordinary threads, then the leader, then the checker: the likelier a task is to attach to
 * the others, the later it goes.
 */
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
 * A detached thread can take the tracer's CPU, and begin a check while the others are still traced.
 * The tracing thread therefore exits, which detaches them all at once. It must first wait until its
 * other tracees can be detached too.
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
        bool is_late_outsider =
            !tracee->is_in_all_stop && delay_ms(tracee, now_ns) >= STOP_TIMEOUT_MS;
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

/* Unlike a child of fork or vfork, the checker is cloned with no exit signal. */
bool usp_is_leak_checker(int32_t child)
{
    struct usp_descendant facts;
    return child && usp_proc_descendant(child, &facts) && facts.exit_signal == 0;
}
