/*
 * When a signal handler runs on an alternate stack, finds the interrupted stack so as to copy it.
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

/*
 * The first signal frame lies below vector registers of unknown size, so it is searched for. It is
 * recognised by its uc_stack, which describes the alternate stack.
 */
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
    /* The part of the vector area that the CPU did not save may be unreadable. */
    if (bpf_probe_read_user(&named, sizeof named, (void *)address) ||
        named.start != task->sas_ss_sp || named.size != task->sas_ss_size)
        return GO_ON;
    bpf_probe_read_user(&(*context)->interrupted_sp, WORD_SIZE,
                        (void *)(address - UC_STACK_OFFSET + settings.signal_layout.sp));
    return STOP;
}

/* Sets `interrupted_sp`, in case the walk did not get that far. The result is only a hint. */
__noinline int find_interrupted_stack(uint32_t cpu)
{
    struct workspace *work = element(&workspaces, cpu);
    const struct task_struct *task = bpf_get_current_task_btf();
    if (work && !is_32_bit(work->saved) && is_on_signal_stack(task, stack_pointer(work->saved)))
        bpf_loop(LARGEST_SIGNAL_FRAME / SIGNAL_FRAME_ALIGNMENT, look_for_frame, &work, 0);
    return 0;
}
