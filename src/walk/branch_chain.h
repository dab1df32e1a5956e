/* Callers from a CPU's own record of the calls that have not returned: Intel's call-stack LBR. */
#pragma once

#include "walk/call_graph.h"

/* As in perf's struct perf_branch_entry. */
struct usp_branch {
    uint64_t from;
    uint64_t to;
    uint64_t flags;
};

/*
 * The stack's last frame is at the PC. Appends the callers that `branches` give, which are
 * innermost first, and sets the end. `event` is the address of a precise event, or 0.
 */
void usp_walk_branches(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                       struct usp_bytes branches, uint64_t event, struct usp_stack *stack);
