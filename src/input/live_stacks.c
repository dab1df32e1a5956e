/*
 * Each thread gets the gentlest treatment that gives its whole stack: none if it waits; else a
 * pause for a copy, which is walked afterwards; and if the walk leaves the copy, a pause for a
 * walk.
 */
#include "input/live_stacks.h"

#include "base/clock.h"
#include "os/proc.h"
#include "os/thread_copy.h"
#include "os/tracer/leak_check.h"
#include "os/tracer/pause.h"
#include "os/tracer/system_calls.h"

#include <errno.h>
#include <unistd.h>

enum {
    PATIENCE_NS = 1000000000,
    LONGEST_QUEUE_NS = 50000000,
    LOOK_INTERVAL_US = 200,
};

struct survey {
    int32_t pid;
    struct usp_live_modules *modules;
    struct usp_collector *collector;
    struct usp_error *refusal; /* the last */
    struct usp_pauser pauser;
    struct usp_leak_checker *leak_checkers;
    struct usp_walker *walker;
    struct usp_space space;
    struct usp_runtime runtime;
    struct usp_thread_copy copy;
    struct usp_stack stack; /* empty until something is known of the thread */
    size_t found_count;     /* of the threads with frames */
};

static void walk(struct survey *survey)
{
    usp_thread_copy_walk(&survey->copy, survey->walker, &survey->space, &survey->runtime,
                         &survey->stack);
}

/* Leaves the stack empty if the thread has moved meanwhile. */
static void walk_waiting(struct survey *survey, const struct usp_thread_watch *watch,
                         struct usp_waiting_place *place)
{
    struct usp_thread_progress before;
    struct usp_thread_progress after;
    if (!usp_thread_progress(watch, &before) || !before.turns ||
        usp_thread_state(watch, place) != USP_THREAD_WAITING ||
        !usp_registers_of_waiting(&survey->space, *place, &survey->copy.registers))
        return;
    usp_thread_copy_stack(&survey->copy, watch->task);
    if (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after))
        return;
    usp_thread_copy_walk_waiting(&survey->copy, survey->walker, &survey->space, &survey->runtime,
                                 &survey->stack);
    if (survey->copy.has_strayed &&
        (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after)))
        survey->stack.count = 0;
}

/* Returns NULL at the deadline. */
static struct usp_pause *await_thread(struct survey *survey, int32_t tid, uint64_t deadline_ns)
{
    for (struct usp_pause *pause; (pause = usp_pause_await(&survey->pauser, deadline_ns));) {
        if (pause->request.task.tid == tid)
            return pause;
        usp_pause_release(&survey->pauser, pause); /* one that had been given up */
    }
    return NULL;
}

/* Sets the refusal unless the pause is taken. */
static enum usp_pause_outcome walk_paused(struct survey *survey, struct usp_pause_request request)
{
    int32_t tid = request.task.tid;
    struct usp_pause *pause = usp_pause_request(&survey->pauser, request)
                                  ? await_thread(survey, tid, usp_now_ns() + PATIENCE_NS)
                                  : NULL;
    if (!pause) {
        usp_fail(survey->refusal, "thread %d did not stop within a second", tid);
        return USP_PAUSE_REFUSED;
    }
    enum usp_pause_outcome outcome = pause->outcome;
    if (outcome == USP_PAUSE_TAKEN) {
        usp_thread_copy_copy(&survey->copy, request.task, &pause->registers, &pause->top);
        walk(survey);
    } else if (outcome == USP_PAUSE_REFUSED) {
        usp_pause_explain_refusal(tid, pause->cause, survey->refusal);
    }
    bool was_held = usp_pause_release(&survey->pauser, pause);
    if (outcome != USP_PAUSE_TAKEN)
        return outcome;
    if (!request.holds && usp_end_doubts_space(survey->stack.end) &&
        usp_live_update_space(survey->modules, request.task, &survey->space))
        walk(survey);
    if (was_held || !survey->copy.has_strayed)
        return USP_PAUSE_TAKEN;
    survey->stack.count = 0;
    return USP_PAUSE_MISSED;
}

/*
 * A thread whose wait has just timed out counts as running while it queues for a CPU. A stop would
 * then turn the timeout into EINTR, which looks like that of a wait that has just begun.
 */
static void let_it_run(const struct usp_thread_watch *watch)
{
    struct usp_thread_progress before;
    struct usp_thread_progress after;
    struct usp_waiting_place place;
    uint64_t deadline_ns = usp_now_ns() + LONGEST_QUEUE_NS;
    if (usp_thread_progress(watch, &before))
        while (usp_thread_state(watch, &place) == USP_THREAD_RUNNING &&
               usp_thread_progress(watch, &after) && !usp_thread_has_run(before, after) &&
               usp_now_ns() < deadline_ns)
            usleep(LOOK_INTERVAL_US);
}

/* Sets the refusal unless the outcome is USP_PAUSE_TAKEN, which here needs no pause. */
static enum usp_pause_outcome try_for_stack(struct survey *survey,
                                            const struct usp_thread_watch *watch)
{
    struct usp_pause_request request = {
        .task = watch->task, .arch = usp_arch_near(&survey->space, 0), .is_one_off = true};
    int32_t tid = watch->task.tid;
    struct usp_waiting_place place;
    survey->stack.count = 0;
    let_it_run(watch);
    walk_waiting(survey, watch, &place);
    if (survey->stack.count) {
        request.arch = survey->copy.registers.arch;
        if (usp_thread_copy_is_whole(&survey->copy, &survey->stack))
            return USP_PAUSE_TAKEN;
        bool is_deaf = usp_proc_is_uninterruptible(tid);
        if (is_deaf || !usp_wait_survives_stop(request.arch, watch->task, &place)) {
            usp_fail(survey->refusal, "thread %d is in a wait that cannot be interrupted%s", tid,
                     is_deaf ? "" : " without harm");
            return USP_PAUSE_REFUSED;
        }
    }
    usp_fail(survey->refusal, "thread %d could not be paused without harm", tid);
    request.checks_leaks = usp_checks_leaks(watch->task, &survey->space, &survey->leak_checkers);
    enum usp_pause_outcome outcome = walk_paused(survey, request);
    if (outcome != USP_PAUSE_MISSED)
        return outcome;
    /* A walk that left the copy is void, but it has compiled the rules that this one needs. */
    request.holds = true;
    return walk_paused(survey, request);
}

/* Returns false, with the refusal set, if the stack is not all that it could be. */
static bool find_stack(struct survey *survey, struct usp_task_id task)
{
    survey->stack.count = 0;
    /* A leader that has ended shows no mappings. */
    if (!survey->space.mappings && !usp_live_update_space(survey->modules, task, &survey->space))
        return usp_pause_explain_refusal(task.tid, errno, survey->refusal);
    struct usp_thread_watch watch;
    usp_thread_watch_init(&watch, task);
    uint64_t deadline_ns = usp_now_ns() + PATIENCE_NS;
    enum usp_pause_outcome outcome;
    while ((outcome = try_for_stack(survey, &watch)) != USP_PAUSE_TAKEN &&
           outcome != USP_PAUSE_REFUSED && usp_now_ns() < deadline_ns)
        usleep(LOOK_INTERVAL_US);
    usp_thread_watch_deinit(&watch);
    return outcome == USP_PAUSE_TAKEN;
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

bool usp_live_collect(int32_t id, struct usp_live_modules *modules, struct usp_collector *collector,
                      struct usp_error *error)
{
    USP_AUTO_FREE struct survey *survey = USP_NEW(struct survey);
    survey->pid = usp_proc_process_of(id);
    if (!survey->pid)
        return usp_fail(error, "there is no process %d", id);
    if (!usp_pauser_start(&survey->pauser, NULL, NULL, error))
        return false;
    survey->modules = modules;
    survey->collector = collector;
    survey->refusal = error;
    survey->walker = usp_walker_create();
    usp_fail(error, "process %d has ended", survey->pid);
    int32_t *tids = usp_proc_threads(survey->pid);
    USP_EACH (tid, tids)
        add_thread(survey, (struct usp_task_id){survey->pid, *tid});
    arrfree(tids);
    usp_pauser_stop(&survey->pauser);
    hmfree(survey->leak_checkers);
    usp_walker_destroy(survey->walker);
    usp_runtime_deinit(&survey->runtime);
    usp_space_deinit(&survey->space);
    return survey->found_count;
}
