/* Chooses the period by which short waits are sampled, so that their cost stays bounded. */
#pragma once

#include "engine/ebpf/program.h"

enum {
    /* The stacks of waits and wakers that a CPU may take in each period of the frequency. */
    USP_WAIT_STACKS_A_PERIOD = 3
};

struct usp_wait_pace {
    struct usp_bpf_program *program;
    uint64_t least_period_ns;
    uint64_t period_ns;
    uint64_t window_start_ns;
    uint32_t *counts; /* by CPU: the stacks of waits and wakers in this window */
};

/* `frequency` is the rate that was asked for. */
void usp_wait_pace_init(struct usp_wait_pace *pace, struct usp_bpf_program *program,
                        size_t frequency);
void usp_wait_pace_deinit(struct usp_wait_pace *pace);

void usp_wait_pace_count(struct usp_wait_pace *pace, const struct usp_bpf_header *sample);
/* Call this now and then, so that the period comes down again when no samples arrive. */
void usp_wait_pace_update(struct usp_wait_pace *pace, uint64_t time_ns);
