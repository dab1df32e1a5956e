/* Gives the kernel what it lacked for a sample, so that it can finish the next one like it. */
#pragma once

#include "engine/ebpf/messages.h"
#include "engine/ebpf/pool.h"
#include "process/tasks.h"
#include "walk/walker.h"

struct usp_supply {
    struct usp_pool *pool;
    struct usp_walker *walker;
    uint64_t table_count; /* of the windows loaded so far */
    uint64_t rests_until_ns;
};

/* A sample that was handed over, and its walk. */
struct usp_handover {
    struct usp_process *process;
    const struct usp_bpf_sample *sample;
    const struct usp_snapshot *snapshot;
    const struct usp_stack *stack;
    size_t first; /* of the user's frames */
};

void usp_supply_for(struct usp_supply *supply, const struct usp_handover *handover);
/* Adds to the process's record the capture configs that have become ready since it was made. */
void usp_supply_configs(struct usp_supply *supply, struct usp_process *process,
                        const struct usp_bpf_sample *sample);
/* Takes the process's mappings from the kernel if it has put other code where a file was. */
void usp_supply_review(struct usp_supply *supply, const struct usp_process *process);
