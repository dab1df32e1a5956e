/*
 * Where a thread's own stack lies. A damaged frame there can look like a fiber's first, and a copy
 * of the stack may not reach the callers that would tell the two apart.
 */
#pragma once

#include "os/proc.h"
#include "walk/snapshot.h"

struct usp_own_stack {
    struct usp_range addresses; /* empty if they are unknown */
    uint64_t thread_pointer;    /* which lies just above; or 0 */
    bool was_sought;
};

/*
 * For a live thread whose sample looks like a fiber's. Reads /proc at most once, and returns true
 * if it has just learned the addresses.
 */
bool usp_own_stack_seek(struct usp_own_stack *own, struct usp_task_id task,
                        const struct usp_snapshot *snapshot);

/* What a recorded process's mappings of data have shown. */
struct usp_stack_mappings {
    struct usp_range latest;
    struct usp_range spare; /* the stack that its next thread will have; or empty */
};

/* `first` is the stack of the process's main thread. */
void usp_stack_mappings_note(struct usp_stack_mappings *mappings,
                             const struct usp_mapping_event *event, struct usp_own_stack *first);
