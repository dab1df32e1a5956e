/* The stack of a sample from the program: as the kernel found it, or by the ordinary walker. */
#pragma once

#include "engine/ebpf/inbox.h"
#include "engine/ebpf/supply.h"
#include "os/thread_copy.h"

struct usp_finisher {
    struct usp_tasks *tasks;
    const struct usp_arch *arch; /* of the kernel */
    struct usp_supply supply;
    bool hears_of_every_task; /* so one that it has not heard of has no event to report on it */
    uint64_t outcomes[USP_BPF_OUTCOME_COUNT];
    uint64_t cut_count; /* of the stacks that did not fit in the ring */

    /* Of the samples that were unwound both ways. */
    uint64_t compared_count;
    uint64_t differing_count;
    struct usp_stack second_opinion;
};

/* For these two, the sample's words follow it. The first fails if the architecture is unknown. */
bool usp_registers_of_sample(const struct usp_arch *kernel, const struct usp_bpf_sample *sample,
                             struct usp_thread_registers *registers);
void usp_kernel_frames_of_sample(const struct usp_bpf_sample *sample, struct usp_stack *stack);

/* Returns the whole stack, which holds until the next unwind. */
const struct usp_stack *usp_finish_sample(struct usp_finisher *finisher,
                                          const struct usp_received_sample *received,
                                          struct usp_thread *thread);
