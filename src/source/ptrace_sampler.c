#include "source/ptrace_sampler.h"

#include "base/clock.h"
#include "base/lock.h"
#include "source/proc.h"

#include <errno.h>

enum {
    /* One or two can come of a thread that is ending, or that exec is replacing. */
    REFUSALS_BELIEVED = 3,
    TICKS_BETWEEN_RETRIES = 128,
    IDLE_UPDATE_SPACING = 20, /* times as long as the last took */
    /* Time that no tick saw being spent is not to be laid on whatever the next one finds. */
    MOST_TICKS_A_SAMPLE = 16,
};

static void add_sample(struct usp_ptrace_sampler *sampler, const struct usp_roster_thread *thread,
                       uint64_t time_ns, uint64_t period_ns)
{
    struct usp_observation observation = {
        .time_ns = time_ns,
        .period = period_ns,
        .pid = thread->watch.task.pid,
        .tid = thread->watch.task.tid,
        .comm = thread->comm,
        .event = usp_ptrace_event(sampler->mode),
        .space = &thread->process->space,
        .runtime = &thread->process->runtime,
        .stack = &sampler->stack,
    };
    sampler->sampled_ns += period_ns;
    USP_HOLD(&sampler->lock);
    usp_collector_add(sampler->collector, &observation);
}

/* The thread runs again by now, and may have ended. */
static void update_comm(struct usp_roster_thread *thread)
{
    char comm[USP_COMM_SIZE] = {0};
    usp_proc_comm(thread->watch.task, comm);
    if (*comm)
        memcpy(thread->comm, comm, sizeof comm);
}

/* A thread that was asked to stop runs no more of its code, so its stack serves each tick since. */
static void add_wall_samples(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    uint64_t now_ns = usp_now_ns();
    for (uint64_t left = thread->wall.owed_ticks; left--;)
        add_sample(sampler, thread, now_ns - left * sampler->period_ns,
                   thread->wall.owed_ns / thread->wall.owed_ticks);
    thread->wall.owed_ticks = thread->wall.owed_ns = 0;
}

static void add_new_wall_stack(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    const struct usp_stack *stack = &sampler->stack;
    arrsetlen(thread->wall.frames, stack->count);
    for (size_t i = 0; i < stack->count; i++)
        thread->wall.frames[i] = stack->frames[i];
    thread->wall.end = stack->end;
    update_comm(thread);
    add_wall_samples(sampler, thread);
}

static void repeat_wall_stack(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    sampler->stack.count = 0;
    USP_EACH (frame, thread->wall.frames)
        usp_stack_push(&sampler->stack, *frame);
    sampler->stack.end = thread->wall.end;
    add_wall_samples(sampler, thread);
}

static bool is_last_stack(const struct usp_stack *stack, const struct usp_roster_thread *thread)
{
    if (stack->end != thread->wall.end || stack->count != arrlenu(thread->wall.frames))
        return false;
    for (size_t i = 0; i < stack->count; i++)
        if (stack->frames[i].address != thread->wall.frames[i].address)
            return false;
    return true;
}

/* Returns whether the mappings have changed. */
static bool update_space(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    struct usp_space *space = &thread->process->space;
    uint64_t stamp = space->stamp;
    size_t count = arrlenu(space->mappings);
    uint64_t start_ns = usp_now_ns();
    usp_live_update_space(&sampler->modules, thread->watch.task, space);
    bool has_changed = space->stamp != stamp || arrlenu(space->mappings) != count;
    /* The read holds up the target's mmap calls, and some stacks are incomplete for good. */
    thread->process->trusted_until_ns =
        has_changed ? 0 : start_ns + IDLE_UPDATE_SPACING * (usp_now_ns() - start_ns);
    return has_changed;
}

static void walk(struct usp_ptrace_sampler *sampler, const struct usp_roster_thread *thread)
{
    usp_capture_walk(&sampler->capture, sampler->walker, &thread->process->space,
                     &thread->process->runtime, &sampler->stack);
}

/* Nothing announces mmap or exec, so each walk is checked. Returns false if it must be dropped. */
static bool confirm_walk(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    const struct usp_roster_process *process = thread->process;
    enum usp_end end = sampler->stack.end;
    bool is_doubtful =
        end == USP_END_UNMAPPED_ADDRESS ||
        (usp_end_doubts_space(end) && usp_now_ns() > process->trusted_until_ns) ||
        !usp_live_still_maps(thread->watch.task.tid, &process->space, &sampler->stack);
    if (!is_doubtful || !update_space(sampler, thread))
        return true;
    walk(sampler, thread);
    return sampler->stack.end == USP_END_ROOT && !sampler->capture.has_strayed;
}

static void note_refusal(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                         int cause)
{
    thread->wall.owed_ticks = thread->wall.owed_ns = 0;
    USP_CLEAR(thread->wall.frames);
    if (++thread->refusal_count != REFUSALS_BELIEVED || usp_proc_has_ended(thread->watch.task.tid))
        return;
    struct usp_error error;
    usp_pause_explain_refusal(thread->watch.task.pid, cause, &error);
    USP_AUTO_FREE char *note = usp_format("not sampled: %s", error.message);
    USP_HOLD(&sampler->lock);
    usp_profile_note(usp_collector_profile(sampler->collector), note);
}

static void request_pause(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    if (!thread->process->space.mappings)
        update_space(sampler, thread);
    if (!usp_pause_request(&sampler->pauser, thread->watch.task))
        note_refusal(sampler, thread, errno);
}

/*
 * A thread that was paused in a wait goes back to it. To pause it again would restart its timeout
 * at every tick, so the registers of that pause are tried, and believed if they give the same
 * stack.
 */
static bool waits_as_before(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                            struct usp_waiting_place place)
{
    const struct usp_captured_registers *last = &thread->wall.last_paused;
    /* In a stop, arm and aarch64 have moved the PC back to the system call. */
    if (!last->arch || last->values.value[last->arch->sp] != place.sp ||
        place.pc - last->values.pc > USP_LONGEST_SYSTEM_CALL)
        return false;
    sampler->capture.registers = *last;
    usp_capture_stack(&sampler->capture, thread->watch.task);
    walk(sampler, thread);
    return is_last_stack(&sampler->stack, thread);
}

/* Returns whether the stack could be had without a pause. */
static bool walk_waiting(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                         struct usp_waiting_place place)
{
    const struct usp_space *space = &thread->process->space;
    int32_t tid = thread->watch.task.tid;
    if (waits_as_before(sampler, thread, place))
        return confirm_walk(sampler, thread);
    if (!usp_space_find(space, place.pc))
        update_space(sampler, thread);
    if (!usp_registers_of_waiting(space, place, &sampler->capture.registers))
        return false;
    sampler->capture.registers.values.thread_pointer =
        thread->wall.last_paused.values.thread_pointer;
    usp_capture_stack(&sampler->capture, thread->watch.task);
    walk(sampler, thread);
    return confirm_walk(sampler, thread) &&
           (usp_capture_is_whole(&sampler->capture, &sampler->stack) ||
            usp_proc_is_uninterruptible(tid));
}

static void sample_waiting(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                           struct usp_waiting_place place, struct usp_thread_progress before)
{
    struct usp_thread_progress after;
    if (!walk_waiting(sampler, thread, place) || !usp_thread_progress(&thread->watch, &after) ||
        usp_thread_has_run(before, after))
        return request_pause(sampler, thread);
    thread->seen = before;
    thread->refusal_count = 0;
    add_new_wall_stack(sampler, thread);
}

static void look_into(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                      struct usp_thread_progress progress)
{
    struct usp_waiting_place place;
    enum usp_thread_state state = usp_thread_state(&thread->watch, &place);
    thread->cpu.turns_at_request = progress.turns;
    if (state == USP_THREAD_HIDDEN) {
        note_refusal(sampler, thread, errno);
    } else if (state == USP_THREAD_RUNNING) {
        request_pause(sampler, thread);
    } else if (state == USP_THREAD_WAITING && sampler->mode == USP_SAMPLE_WALL) {
        sample_waiting(sampler, thread, place, progress);
    } else {
        thread->seen = progress;
        USP_CLEAR(thread->wall.frames);
    }
}

/* Returns false if the thread has gone. */
static bool read_progress(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                          struct usp_thread_progress *progress)
{
    if (!usp_thread_progress(&thread->watch, progress))
        return false;
    /* The clock can go back, when exec gives the id to another thread. */
    uint64_t used_ns = progress->cpu_ns - USP_MIN(progress->cpu_ns, thread->cpu.counted_ns);
    thread->cpu.counted_ns = progress->cpu_ns;
    thread->cpu.unsampled_ns += (int64_t)used_ns;
    sampler->used_ns += used_ns;
    return true;
}

/* The refusal has a note of its own, and no later sample is to stand for this time. */
static void write_off_refused_time(struct usp_ptrace_sampler *sampler,
                                   struct usp_roster_thread *thread)
{
    sampler->refused_ns += (uint64_t)USP_MAX(thread->cpu.unsampled_ns, 0);
    thread->cpu.unsampled_ns = 0;
}

bool usp_ptrace_tick(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    struct usp_thread_progress progress;
    if (!read_progress(sampler, thread, &progress))
        return false;
    if (thread->refusal_count >= REFUSALS_BELIEVED) {
        write_off_refused_time(sampler, thread);
        if (++thread->refusal_count % TICKS_BETWEEN_RETRIES)
            return true;
    }
    thread->wall.owed_ticks++;
    thread->wall.owed_ns += sampler->tick_ns;
    if (usp_pause_insist(&sampler->pauser, thread->watch.task.tid))
        return true;
    /* One that has not had a CPU since its last pause is left alone, or it would never get on. */
    if (usp_thread_has_run(thread->seen, progress))
        look_into(sampler, thread, progress);
    else if (arrlenu(thread->wall.frames))
        repeat_wall_stack(sampler, thread);
    else
        thread->wall.owed_ticks = thread->wall.owed_ns = 0;
    return true;
}

/* The CPU time that no sample stands for yet, to the nearest period. */
static uint64_t due_cpu_ns(const struct usp_ptrace_sampler *sampler,
                           const struct usp_roster_thread *thread)
{
    uint64_t due_ns =
        (uint64_t)USP_MAX(thread->cpu.unsampled_ns + (int64_t)sampler->period_ns / 2, 0);
    return due_ns - due_ns % sampler->period_ns;
}

/*
 * A thread counts as running from when it is woken, and on a busy machine it then queues for a CPU.
 * Its stack shows the wait that it is leaving, on which it has spent no CPU time.
 */
static bool was_only_waking(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    if (thread->seen.turns == thread->cpu.turns_at_request ||
        !usp_capture_is_at_system_call(&sampler->capture, &thread->process->space))
        return false;
    uint64_t known_sleeps = thread->cpu.known_sleeps;
    thread->cpu.known_sleeps = usp_proc_sleep_count(thread->watch.task);
    return thread->cpu.known_sleeps > known_sleeps;
}

static void add_cpu_sample(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread)
{
    uint64_t due_ns = due_cpu_ns(sampler, thread);
    thread->cpu.unsampled_ns -= (int64_t)due_ns;
    update_comm(thread);
    add_sample(sampler, thread, usp_now_ns(),
               USP_MIN(due_ns, MOST_TICKS_A_SAMPLE * sampler->tick_ns));
}

void usp_ptrace_sample_paused(struct usp_ptrace_sampler *sampler, struct usp_roster_thread *thread,
                              const struct usp_pause *pause)
{
    bool is_wall = sampler->mode == USP_SAMPLE_WALL;
    bool is_due = usp_registers_of_paused(pause->tid, &sampler->capture.registers) &&
                  read_progress(sampler, thread, &thread->seen) &&
                  (is_wall || due_cpu_ns(sampler, thread));
    if (is_due) {
        usp_capture_stack(&sampler->capture, thread->watch.task);
        walk(sampler, thread);
    }
    usp_pause_release(&sampler->pauser, pause);
    thread->refusal_count = 0;
    thread->cpu.known_sleeps++;
    USP_CLEAR(thread->wall.frames);
    if (!is_due || !confirm_walk(sampler, thread))
        return;
    if (is_wall) {
        thread->wall.last_paused = sampler->capture.registers;
        add_new_wall_stack(sampler, thread);
    } else if (!was_only_waking(sampler, thread)) {
        add_cpu_sample(sampler, thread);
    }
}
