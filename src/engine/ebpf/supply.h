/*
 * Puts into the pool what the kernel lacked for a sample: mappings, tables and marks. The kernel
 * can then finish the next sample like it.
 */
#pragma once

#include "engine/ebpf/messages.h"
#include "engine/ebpf/pool.h"
#include "process/tasks.h"
#include "walk/walker.h"

struct usp_supply {
    struct usp_pool *pool;
    struct usp_walker *walker;
    uint64_t table_count; /* of the windows loaded so far */
    uint64_t throttled_until_ns;
};

/* A sample that the kernel handed over, and the result of its walk in user space. */
struct usp_handover {
    struct usp_process *process;
    const struct usp_bpf_sample *sample;
    const struct usp_snapshot *snapshot;
    const struct usp_stack *stack;
    size_t first; /* the index of the first user frame */
};

void usp_supply_for(struct usp_supply *supply, const struct usp_handover *handover);
/* Withdraws the process's mappings from the pool if it has mapped other code over a file. */
void usp_supply_review(struct usp_supply *supply, const struct usp_process *process);
