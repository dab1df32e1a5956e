/* Finds the waits that have not ended. User space runs these programs, on tasks that do not run. */
#pragma once

#include "engine/ebpf/kernel/waits.h"

USP_INLINE bool is_blocked(const struct task_struct *task)
{
    return task->__state != TASK_RUNNING && !(task->flags & PF_EXITING);
}

/* Lists the target's blocked threads. One that is new to the target waits from now on. */
SEC("iter/task")
int list_open_waits(const struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    uint64_t key = address_of(task);
    if (!task || !may_track(key))
        return 0;
    const struct thread *thread = bpf_map_lookup_elem(&threads, &key);
    if (!thread) {
        track_thread(key, is_blocked(task) ? THREAD_BLOCKED : THREAD_RUNNING, BPF_NOEXIST);
    } else if (thread->state == THREAD_BLOCKED && is_blocked(task)) {
        struct usp_bpf_open_wait wait = {thread->since_ns, pid_of(task), tid_of(task)};
        bpf_seq_write(context->meta->seq, &wait, sizeof wait);
    }
    return 0;
}

/* This is not in a workspace, because a sample can interrupt find_sleeper. */
static struct {
    uint64_t saved[SAVED_WORDS];
    struct usp_bpf_sleeper sleeper;
} found;

/* For a waiting thread, writes the sample that it would have given, but without its user stack. */
SEC("iter/task")
int find_sleeper(const struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !is_blocked(task))
        return 0;
    uint64_t key = (uint64_t)task;
    const struct thread *thread = bpf_map_lookup_elem(&threads, &key);
    struct usp_bpf_sample *sample = &found.sleeper.sample;
    uint64_t *words = found.sleeper.words;
    *sample = (struct usp_bpf_sample){
        .header.time_ns = bpf_ktime_get_ns(), .period = task->nvcsw, .role = USP_BPF_SLEEPER};
    sample->wait.since_ns = thread ? thread->since_ns : 0;
    identify(task, sample, pid_of(task));
    long size = bpf_get_task_stack(task, words, USP_BPF_MOST_KERNEL_FRAMES * WORD_SIZE, 0);
    uint64_t count = OPAQUE(size > 0 ? (uint64_t)size / WORD_SIZE : 0);
    if (count > USP_BPF_MOST_KERNEL_FRAMES)
        return 0;
    sample->kernel_frame_count = count;
    sample->thread_pointer = thread_register(task);
    bpf_probe_read_kernel(found.saved, KERNEL_WORDS * WORD_SIZE, (void *)bpf_task_pt_regs(task));
    if (has_user_stack(task) && stack_pointer(found.saved))
        add_registers(found.saved, sample, words + count);
    bpf_seq_write(context->meta->seq, &found.sleeper, sizeof found.sleeper);
    return 0;
}
