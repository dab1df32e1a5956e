/* Finds the stack that a handler on an alternate stack has interrupted, so that it can be copied.
 */
#pragma once

#include "engine/ebpf/kernel/walk.h"

enum {
    SIGNAL_FRAME_ALIGNMENT = 16,
    LARGEST_SIGNAL_FRAME = 128 << 10, /* with SME's matrix */
};

USP_INLINE bool is_on_signal_stack(const struct task_struct *task, uint64_t sp)
{
    return sp - task->sas_ss_sp < task->sas_ss_size;
}

/* The first frame lies below vector registers of unknown size. Its uc_stack names this stack. */
static long look_for_frame(uint32_t round, struct workspace *const *context)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    struct {
        uint64_t start, flags, size;
    } named;
    uint64_t top = (task->sas_ss_sp + task->sas_ss_size - sizeof named) / SIGNAL_FRAME_ALIGNMENT;
    uint64_t address = (top - round) * SIGNAL_FRAME_ALIGNMENT;
    if (address < stack_pointer((*context)->saved))
        return STOP;
    /* What the CPU does not save of those registers may never have been touched. */
    if (bpf_probe_read_user(&named, sizeof named, (void *)address) ||
        named.start != task->sas_ss_sp || named.size != task->sas_ss_size)
        return GO_ON;
    bpf_probe_read_user(&(*context)->interrupted_sp, WORD_SIZE,
                        (void *)(address - UC_STACK_OFFSET + settings.signal_layout.sp));
    return STOP;
}

/* Sets the workspace's interrupted SP, which the walk may not have reached. It is only a hint. */
__noinline int find_interrupted_stack(uint32_t cpu)
{
    struct workspace *work = element(&workspaces, cpu);
    const struct task_struct *task = bpf_get_current_task_btf();
    if (work && !is_32_bit(work->saved) && is_on_signal_stack(task, stack_pointer(work->saved)))
        bpf_loop(LARGEST_SIGNAL_FRAME / SIGNAL_FRAME_ALIGNMENT, look_for_frame, &work, 0);
    return 0;
}
