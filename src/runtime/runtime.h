/* The language runtime that a process holds, if any: found by its mappings, and read from outside.
 */
#pragma once

#include "runtime/caption.h"
#include "runtime/remote.h"
#include "walk/walker.h"

/* A zeroed one is ready, but for `remote`. It must not move once it has been used. */
struct usp_runtime {
    struct usp_remote remote; /* its owner sets this before each walk */
    struct usp_captions captions;
    char *warning; /* why its frames cannot be had, or NULL */
    /* When it was found, or later if it has been read too late since. The later, the more urgent.
     */
    uint64_t calm_since_ns;

    const struct usp_runtime_kind *kind; /* NULL while none has been found */
    struct usp_module *module;
    uint64_t bias;
    void *state; /* the kind's; NULL until it has understood the process */
    bool was_tried;
    /* Of the space, when it was last searched. */
    uint64_t stamp;
    size_t mapping_count;
};

void usp_runtime_deinit(struct usp_runtime *runtime);

enum {
    /* As the time of a snapshot: the thread stands still while its process is read. */
    USP_THREAD_IS_STILL = 0
};

/*
 * As usp_walk, and gives the runtime's frames their captions. `time_ns` is when the snapshot was
 * taken, and the sooner after that the better. Returns whether the stack rests on what was read.
 */
bool usp_runtime_walk(struct usp_runtime *runtime, struct usp_walker *walker,
                      const struct usp_snapshot *snapshot, uint64_t time_ns,
                      struct usp_stack *stack);

/* The runtime's own name for the thread, or NULL. The result holds until the next call. */
const char *usp_runtime_thread_name(struct usp_runtime *runtime, int32_t tid);
