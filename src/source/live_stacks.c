/*
 * Each thread gets the gentlest treatment that gives its whole stack: none if it waits; else a
 * pause for a copy, which is walked afterwards; and if the walk leaves the copy, a pause for a
 * walk.
 */
#include "source/live_stacks.h"

#include "base/clock.h"
#include "source/capture.h"
#include "source/pause.h"
#include "source/proc.h"

#include <errno.h>

enum {
    PATIENCE_NS = 1000000000
};

struct survey {
    int32_t pid;
    struct usp_live_modules *modules;
    struct usp_collector *collector;
    struct usp_error *refusal; /* the last */
    struct usp_pauser pauser;
    struct usp_walker *walker;
    struct usp_space space;
    struct usp_runtime runtime;
    struct usp_capture capture;
    struct usp_stack stack; /* empty until something is known of the thread */
    size_t found_count;     /* of the threads with frames */
};

static void walk(struct survey *survey)
{
    usp_capture_walk(&survey->capture, survey->walker, &survey->space, &survey->runtime,
                     &survey->stack);
}

/* Leaves the stack empty if the thread has moved meanwhile. */
static void walk_waiting(struct survey *survey, const struct usp_thread_watch *watch)
{
    struct usp_thread_progress before;
    struct usp_thread_progress after;
    struct usp_waiting_place place;
    if (!usp_thread_progress(watch, &before) || !before.turns ||
        usp_thread_state(watch, &place) != USP_THREAD_WAITING ||
        !usp_registers_of_waiting(&survey->space, place, &survey->capture.registers))
        return;
    usp_capture_stack(&survey->capture, watch->task);
    if (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after))
        return;
    walk(survey);
    if (survey->capture.has_strayed &&
        (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after)))
        survey->stack.count = 0;
}

static bool await_thread(struct survey *survey, int32_t tid, struct usp_pause *pause)
{
    uint64_t deadline_ns = usp_now_ns() + PATIENCE_NS;
    while (usp_pause_is_held(&survey->pauser, tid) &&
           usp_pause_await(&survey->pauser, deadline_ns, pause)) {
        if (pause->tid == tid)
            return true;
        usp_pause_release(&survey->pauser, pause); /* one that had been given up */
    }
    return usp_fail(survey->refusal, "thread %d did not stop within a second", tid);
}

static bool capture_paused(struct survey *survey, int32_t tid, bool walks_meanwhile)
{
    struct usp_pause pause;
    if (!usp_pause_request(&survey->pauser, (struct usp_task_id){survey->pid, tid}))
        return usp_pause_explain_refusal(tid, errno, survey->refusal);
    if (!await_thread(survey, tid, &pause))
        return false;
    bool is_known = usp_registers_of_paused(tid, &survey->capture.registers);
    if (is_known)
        usp_capture_stack(&survey->capture, (struct usp_task_id){survey->pid, tid});
    if (is_known && walks_meanwhile)
        walk(survey);
    usp_pause_release(&survey->pauser, &pause);
    return is_known ||
           usp_fail(survey->refusal, "thread %d is of an unsupported architecture", tid);
}

static bool walk_paused(struct survey *survey, struct usp_task_id task)
{
    if (!capture_paused(survey, task.tid, false))
        return false;
    walk(survey);
    if (usp_end_doubts_space(survey->stack.end) &&
        usp_live_update_space(survey->modules, task, &survey->space))
        walk(survey);
    if (!survey->capture.has_strayed)
        return true;
    /* That walk is void, but it has compiled the rules that this one needs. */
    survey->stack.count = 0;
    return capture_paused(survey, task.tid, true);
}

/* Returns false, with the refusal set, if the stack is not all that it could be. */
static bool find_stack(struct survey *survey, struct usp_task_id task)
{
    survey->stack.count = 0;
    /* A leader that has ended shows no mappings. */
    if (!survey->space.mappings && !usp_live_update_space(survey->modules, task, &survey->space))
        return usp_pause_explain_refusal(task.tid, errno, survey->refusal);
    struct usp_thread_watch watch;
    if (usp_thread_watch_init(&watch, task))
        walk_waiting(survey, &watch);
    usp_thread_watch_deinit(&watch);
    if (survey->stack.count && usp_capture_is_whole(&survey->capture, &survey->stack))
        return true;
    if (survey->stack.count && usp_proc_is_uninterruptible(task.tid))
        return usp_fail(survey->refusal, "thread %d is in a wait that cannot be interrupted",
                        task.tid);
    return walk_paused(survey, task);
}

static void add_thread(struct survey *survey, struct usp_task_id task)
{
    char comm[USP_COMM_SIZE];
    usp_proc_comm(task, comm);
    if (!find_stack(survey, task)) {
        if (usp_proc_has_ended(task.tid))
            return;
        usp_profile_note(usp_collector_profile(survey->collector), survey->refusal->message);
    }
    if (survey->stack.count)
        survey->found_count++;
    else
        survey->stack.end = USP_END_REGISTER_MISSING;
    struct usp_observation observation = {.pid = task.pid,
                                          .tid = task.tid,
                                          .comm = comm,
                                          .space = &survey->space,
                                          .runtime = &survey->runtime,
                                          .stack = &survey->stack};
    usp_collector_add(survey->collector, &observation);
}

static void add_threads(void *context)
{
    struct survey *survey = context;
    int32_t *tids = usp_proc_threads(survey->pid);
    USP_EACH (tid, tids)
        add_thread(survey, (struct usp_task_id){survey->pid, *tid});
    arrfree(tids);
}

bool usp_live_collect(int32_t id, struct usp_live_modules *modules, struct usp_collector *collector,
                      struct usp_error *error)
{
    USP_AUTO_FREE struct survey *survey = USP_NEW(struct survey);
    survey->pid = usp_proc_process_of(id);
    if (!survey->pid)
        return usp_fail(error, "there is no process %d", id);
    survey->modules = modules;
    survey->collector = collector;
    survey->refusal = error;
    survey->pauser = (struct usp_pauser){.work = add_threads, .context = survey};
    survey->walker = usp_walker_create();
    usp_fail(error, "process %d has ended", survey->pid);
    /* Ctrl-Z must not leave a thread paused. */
    sigset_t suspension;
    sigset_t old_mask;
    sigemptyset(&suspension);
    sigaddset(&suspension, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspension, &old_mask);
    if (usp_pauser_start(&survey->pauser, error))
        usp_pauser_join(&survey->pauser);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    usp_walker_destroy(survey->walker);
    usp_runtime_deinit(&survey->runtime);
    usp_space_deinit(&survey->space);
    return survey->found_count;
}
