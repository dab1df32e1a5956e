/*
 * A precise event on x86 (PERF_RECORD_MISC_EXACT_IP) gives the address of an instruction that has
 * run. The registers, the stack and a call chain are all of a later moment. These calls give the
 * stack that a plain sample of that instruction would have had.
 */
#pragma once

#include "walk/lost_return.h"
#include "walk/walker.h"

/* What is learnt of the code, in about 4 MB. A zeroed cache is empty. */
struct usp_hardware_cache {
    struct usp_call_graph graph;
    struct usp_site_cache sites;
    /* Of the latest events, how many had registers that cannot be those just after them. */
    uint32_t event_count;
    uint32_t late_count;
};

struct usp_precise_event {
    uint64_t address; /* 0 if the sample is not precise */
    /* Any number of instructions may have run since, as with AMD's IBS. Else it is mostly one. */
    bool is_loose;
    struct usp_hardware_cache *cache;
};

/* As usp_walk. The snapshot's PC is either the event's address, or that of its registers. */
void usp_walk_precise(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                      struct usp_precise_event event, struct usp_stack *stack);

/*
 * The frames from `first` on are a true stack of a moment just after the event. Makes them the
 * event's if the code shows how, and else leaves them.
 */
void usp_rewind_stack(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                      uint64_t event, size_t first, struct usp_stack *stack);

/* As usp_walk_check_chain. */
void usp_walk_check_precise_chain(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                                  struct usp_precise_event event, size_t first,
                                  struct usp_stack *stack);
