#include "process/unwind.h"

#include "base/clock.h"
#include "os/live.h"
#include "walk/branch_chain.h"
#include "walk/transit.h"

#include <errno.h>

/* The thread may have ended since its sample, and a process's leader long before. */
static size_t read_live(const struct usp_remote *remote, uint64_t address, size_t size, void *out)
{
    size_t count = usp_live_read(remote->tid, address, size, out);
    return count || errno != ESRCH ? count : usp_live_read_process(remote->pid, address, size, out);
}

/* From an exec until the new program starts, the saved user registers are the old program's. */
static bool is_in_exec(struct usp_process *process, const struct usp_unwind_input *input,
                       const struct usp_stack *stack)
{
    uint64_t pc = input->user_stack == USP_USER_SNAPSHOT ? input->snapshot.registers.pc
                                                         : stack->frames[input->first].address;
    if (process->in_exec && (!input->in_kernel || usp_space_find(&process->space, pc)))
        process->in_exec = false;
    return process->in_exec;
}

/*
 * An image that no exec accounts for came while the process was out of sight. Linux takes a task's
 * events away as it starts a privileged program, for example.
 */
static void check_image(struct usp_tasks *tasks, const struct usp_thread *thread,
                        const struct usp_unwind_input *input)
{
    struct usp_process *process = thread->process;
    if (process->image_id && process->image_id != input->image_id)
        process->knows_mappings = false;
    process->lacks_events |= !process->knows_mappings && input->expects_events;
    if (!process->knows_mappings ||
        (process->lacks_events && process->code_pages != input->code_pages))
        usp_tasks_read_mappings(tasks, thread);
    process->image_id = input->image_id;
    process->code_pages = input->code_pages;
}

/* Cuts the stack at the first frame that the kernel may have left by the rule of a file that has
 * gone. */
static void cut_at_reused_code(const struct usp_process *process, size_t first,
                               struct usp_stack *stack)
{
    for (size_t i = first; process->reused.end && i < stack->count; i++) {
        if (usp_range_holds(process->reused, usp_frame_instruction(&stack->frames[i]))) {
            stack->count = i + 1;
            stack->end = USP_END_MODULE_MISSING;
        }
    }
}

void usp_unwind_prepare(struct usp_tasks *tasks, struct usp_process *process)
{
    struct usp_runtimes *runtimes = &process->runtimes;
    struct usp_remote live = {read_live, usp_proc_inner_id, NULL, process->pid, process->pid};
    usp_runtimes_update(runtimes, &process->space);
    usp_runtimes_begin_sample(runtimes, &live, &(struct usp_moment){.time_ns = usp_now_ns()}, NULL,
                              0);
    tasks->calm_since_ns = USP_MAX(tasks->calm_since_ns, usp_runtimes_calm_since(runtimes));
}

/* Whether the stack has shown that some code is a file's, which was moved to other memory. */
static bool finds_moved_code(struct usp_tasks *tasks, struct usp_process *process,
                             const struct usp_unwind_input *input)
{
    struct usp_moved_code *moved = &process->moved_code;
    if (USP_LIKELY(!moved->tries_left) || input->user_stack == USP_USER_WALKED ||
        !usp_moved_code_review(moved, &process->space, &input->snapshot,
                               input->user_stack == USP_USER_SNAPSHOT ? tasks->walker : NULL,
                               &tasks->stack, input->first,
                               tasks->options.is_live ? process->pid : 0))
        return false;
    process->runtimes.is_current = false;
    /* The rules that the kernel had for those addresses were right after all. */
    const struct usp_mapping *proved = usp_space_find(&moved->proved, process->reused.start);
    if (proved && proved->addresses.end >= process->reused.end)
        process->reused = (struct usp_range){0};
    return true;
}

/* Whether the stack looks like a fiber's, and it has only now become known where the thread's is.
 */
static bool finds_own_stack(struct usp_tasks *tasks, struct usp_thread *thread,
                            const struct usp_unwind_input *input)
{
    return USP_UNLIKELY(tasks->stack.is_of_fiber) && tasks->options.is_live &&
           input->user_stack == USP_USER_SNAPSHOT &&
           usp_own_stack_seek(&thread->own_stack, thread->id, &input->snapshot);
}

static struct usp_unwound unwind(struct usp_tasks *tasks, struct usp_thread *thread,
                                 struct usp_unwind_input *input)
{
    struct usp_process *process = thread->process;
    struct usp_runtimes *runtimes = &process->runtimes;
    struct usp_stack *stack = &tasks->stack;
    struct usp_unwound unwound = {.stack = stack};
    bool is_walked = input->user_stack == USP_USER_WALKED;
    input->snapshot.own_stack = thread->own_stack.addresses;
    stack->is_of_fiber = false;
    if (!is_walked && is_in_exec(process, input, stack)) {
        stack->count = input->first;
        stack->end = USP_END_NO_USER_STACK;
        return unwound;
    }
    /* The kernel walks only the images that it has been given, unless a sweep has forgotten one. */
    if (input->image_id && (!is_walked || !process->image_id))
        check_image(tasks, thread, input);

    if (input->user_stack == USP_USER_FRAME_POINTERS) {
        usp_walk_check_precise_chain(tasks->walker, &input->snapshot, input->event, input->first,
                                     stack);
        return unwound;
    }
    if (input->user_stack == USP_USER_BRANCH_RECORDS) {
        usp_walk_branches(&input->event.cache->graph, &input->snapshot, input->branches,
                          input->event.address, stack);
        return unwound;
    }
    if (!is_walked && input->in_kernel)
        usp_undo_unfinished_signal_entry(&input->snapshot);
    bool has_memory = tasks->options.is_live || input->remote;
    if (has_memory) {
        if (!is_walked)
            input->moment.sp = input->snapshot.registers.value[input->snapshot.arch->sp];
        struct usp_remote live = {read_live, usp_proc_inner_id, NULL, process->pid, thread->id.tid};
        usp_runtimes_update(runtimes, &process->space);
        usp_runtimes_begin_sample(runtimes, input->remote ?: &live, &input->moment, input->captures,
                                  input->capture_count);
    }
    if (is_walked)
        cut_at_reused_code(process, input->first, stack);
    else if (input->event.address)
        usp_walk_precise(tasks->walker, &input->snapshot, input->event, stack);
    else
        unwound.has_read_process =
            usp_runtimes_walk(runtimes, tasks->walker, &input->snapshot, stack);
    if (!has_memory)
        usp_runtimes_update_from_files(runtimes, &process->space,
                                       tasks->modules.files.opened_count);
    if (!runtimes->all)
        return unwound;
    bool is_merged = usp_runtimes_merge(runtimes, stack, input->first, &tasks->merged);
    if (usp_runtimes_lack_frames(runtimes, &process->space, stack, input->first)) {
        /* Engines go on using the native stack's own end. */
        if (!is_merged)
            usp_stack_assign(stack, &tasks->merged);
        if (tasks->merged.end == USP_END_ROOT)
            tasks->merged.end = USP_END_RUNTIME_FRAMES_MISSING;
        unwound.stack = &tasks->merged;
    }
    if (is_merged)
        unwound = (struct usp_unwound){&tasks->merged, true, !input->moment.thread_pointer};
    tasks->calm_since_ns = USP_MAX(tasks->calm_since_ns, usp_runtimes_calm_since(runtimes));
    return unwound;
}

struct usp_unwound usp_unwind_thread(struct usp_tasks *tasks, struct usp_thread *thread,
                                     struct usp_unwind_input *input)
{
    struct usp_process *process = thread->process;
    input->snapshot.space = &process->space;
    if (tasks->options.is_live && !thread->exit_number && !input->has_sampled_code)
        usp_live_set_code_reader(&thread->id.tid, &input->snapshot);
    if (USP_UNLIKELY(process->may_have_remapped))
        usp_tasks_seek_remapped_code(tasks, thread);
    /* A chain of frame pointers is checked in place, which drops the frames in unknown code. */
    bool is_chain = input->user_stack == USP_USER_FRAME_POINTERS;
    if (is_chain)
        finds_moved_code(tasks, process, input);
    struct usp_unwound unwound = unwind(tasks, thread, input);
    if (is_chain ||
        !(finds_moved_code(tasks, process, input) || finds_own_stack(tasks, thread, input)))
        return unwound;
    tasks->stack.count = input->first;
    return unwind(tasks, thread, input);
}
