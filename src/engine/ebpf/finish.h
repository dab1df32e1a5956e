/*
 * Turns a sample from the BPF program into a stack. It uses the frames that the kernel found, or
 * runs the ordinary walker on the registers and stack that the kernel handed over.
 */
#pragma once

#include "engine/ebpf/inbox.h"
#include "engine/ebpf/supply.h"
#include "os/thread_copy.h"

struct usp_finisher {
    struct usp_tasks *tasks;
    const struct usp_arch *arch; /* of the kernel */
    struct usp_supply supply;
    bool expects_events; /* so a task that no event has announced has no sideband events */
    uint64_t outcomes[USP_BPF_OUTCOME_COUNT];
    uint64_t cut_count; /* of the stacks that did not fit in the ring */

    /* Of the samples that were unwound both ways. */
    uint64_t compared_count;
    uint64_t differing_count;
    struct usp_stack user_space_stack;
};

/* In these two, the sample's words must follow it. The first fails on an unknown architecture. */
bool usp_registers_of_sample(const struct usp_arch *kernel, const struct usp_bpf_sample *sample,
                             struct usp_thread_registers *registers);
void usp_kernel_frames_of_sample(const struct usp_bpf_sample *sample, size_t first,
                                 struct usp_stack *stack);

/* Returns the stack without its innermost `hook_frame_count` frames. It lasts until the next
 * unwind. */
const struct usp_stack *usp_finish_sample(struct usp_finisher *finisher,
                                          const struct usp_received_sample *received,
                                          size_t hook_frame_count, struct usp_thread *thread);
