/*
 * Each thread gets the gentlest treatment that gives its whole stack: none if it waits; else a
 * pause for a copy, which is walked afterwards; and if the walk leaves the copy, a pause for a
 * walk.
 */
#include "input/live_stacks.h"

#include "base/clock.h"
#include "os/proc.h"
#include "os/tracer/pause.h"
#include "os/tracer/system_calls.h"
#include "process/copied_thread.h"
#include "process/leak_check.h"

#include <errno.h>
#include <unistd.h>

enum {
    PATIENCE_NS = 1000000000,
    LONGEST_QUEUE_NS = 50000000,
    LOOK_INTERVAL_US = 200,
};

struct survey {
    struct usp_tasks *tasks;
    struct usp_thread *thread; /* whose stack is being taken */
    struct usp_error *refusal; /* the last */
    struct usp_pauser pauser;
    struct usp_copied_thread copy; /* its stack is NULL until something is known of the thread */
    size_t found_count;            /* of the threads with frames */
};

/* Leaves no stack if the thread has moved meanwhile. */
static void walk_waiting(struct survey *survey, const struct usp_thread_watch *watch,
                         struct usp_waiting_place *place)
{
    struct usp_thread_progress before;
    struct usp_thread_progress after;
    if (!usp_thread_progress(watch, &before) || !before.timeslices ||
        usp_thread_state(watch, place) != USP_THREAD_WAITING ||
        !usp_registers_of_waiting(&survey->thread->process->space, *place, &survey->copy.registers))
        return;
    usp_copied_thread_read_stack(&survey->copy, survey->thread);
    if (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after))
        return;
    usp_copied_thread_unwind_waiting(&survey->copy, survey->tasks);
    if (survey->copy.has_strayed &&
        (!usp_thread_progress(watch, &after) || usp_thread_has_run(before, after)))
        survey->copy.stack = NULL;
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
        usp_copied_thread_set(&survey->copy, survey->thread, &pause->registers, &pause->top);
        usp_copied_thread_unwind(&survey->copy, survey->tasks, 0);
    } else if (outcome == USP_PAUSE_REFUSED) {
        usp_pause_explain_refusal(tid, pause->cause, survey->refusal);
    }
    bool was_held = usp_pause_release(&survey->pauser, pause);
    if (outcome != USP_PAUSE_TAKEN)
        return outcome;
    if (!request.holds && usp_end_doubts_space(survey->copy.stack->end) &&
        usp_tasks_read_mappings(survey->tasks, survey->thread))
        usp_copied_thread_unwind(&survey->copy, survey->tasks, 0);
    if (was_held || !survey->copy.has_strayed)
        return USP_PAUSE_TAKEN;
    survey->copy.stack = NULL;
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
    struct usp_pause_request request = {.task = watch->task,
                                        .arch = usp_arch_near(&survey->thread->process->space, 0),
                                        .is_one_off = true};
    int32_t tid = watch->task.tid;
    struct usp_waiting_place place;
    survey->copy.stack = NULL;
    let_it_run(watch);
    walk_waiting(survey, watch, &place);
    if (survey->copy.stack) {
        request.arch = survey->copy.registers.arch;
        if (usp_copied_thread_is_whole(&survey->copy))
            return USP_PAUSE_TAKEN;
        bool is_deaf = usp_proc_is_uninterruptible(tid);
        if (is_deaf || !usp_wait_survives_stop(request.arch, watch->task, &place)) {
            usp_fail(survey->refusal, "thread %d is in a wait that cannot be interrupted%s", tid,
                     is_deaf ? "" : " without harm");
            return USP_PAUSE_REFUSED;
        }
    }
    usp_fail(survey->refusal, "thread %d could not be paused without harm", tid);
    request.checks_leaks = usp_checks_leaks(survey->thread);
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
    survey->copy.stack = NULL;
    /* A leader that has ended shows no mappings. */
    if (!survey->thread->process->space.mappings &&
        !usp_tasks_read_mappings(survey->tasks, survey->thread))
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
    survey->thread = usp_tasks_thread(survey->tasks, task);
    usp_proc_comm(task, survey->thread->comm);
    if (!find_stack(survey, task)) {
        if (usp_proc_has_ended(task.tid))
            return;
        usp_tasks_note(survey->tasks, survey->refusal->message);
    }
    struct usp_stack *empty = &survey->tasks->stack;
    if (survey->copy.stack) {
        survey->found_count++;
    } else {
        empty->count = 0;
        empty->end = USP_END_REGISTER_MISSING;
    }
    usp_collector_add(survey->tasks->collector, survey->thread,
                      &(struct usp_sample_event){.stack = survey->copy.stack ?: empty});
}

struct usp_raw_profile *usp_live_stacks_collect(int32_t id, struct usp_error *error)
{
    int32_t pid = usp_proc_process_of(id);
    if (!pid) {
        usp_fail(error, "there is no process %d", id);
        return NULL;
    }
    USP_AUTO_FREE struct survey *survey = USP_NEW(struct survey);
    if (!usp_pauser_start(&survey->pauser, NULL, NULL, error))
        return NULL;
    survey->tasks = usp_tasks_create(
        &(struct usp_tasks_options){.is_live = true, .collecting.keeps_samples = true});
    survey->refusal = error;
    usp_fail(error, "process %d has ended", pid);
    int32_t *tids = usp_proc_threads(pid);
    USP_EACH (tid, tids)
        add_thread(survey, (struct usp_task_id){pid, *tid});
    arrfree(tids);
    usp_pauser_stop(&survey->pauser);
    struct usp_raw_profile *raw =
        survey->found_count ? usp_collector_take(survey->tasks->collector) : NULL;
    usp_tasks_destroy(survey->tasks);
    return raw;
}
