/* The language runtime that a process holds, if any: found by its mappings, and read from outside.
 */
#pragma once

#include "runtime/frame_info.h"
#include "runtime/remote_capturer.h"
#include "walk/walker.h"

/* A zeroed one is ready, but for `remote`. It must not move once it has been used. */
struct usp_runtime {
    struct usp_remote remote; /* its owner sets this before each walk */
    struct usp_frame_infos infos;
    uint64_t serial; /* tells its infos from any other's; 0 while there is no kind */
    char *warning;   /* why its frames cannot be had, or NULL */
    /* When it was found, or later if it has been read too late since. The later, the more urgent.
     */
    uint64_t calm_since_ns;
    const struct usp_capture_config *config; /* for whoever takes its captures; or NULL */

    const struct usp_runtime_kind *kind; /* NULL while none has been found */
    struct usp_module *module;
    uint64_t bias;
    void *state; /* the kind's; NULL until it has understood the process */
    bool was_tried;
    bool is_starting; /* the kind sets this where it is sure that it was tried too early */
    unsigned early_tries;
    /* Of the space, when it was last searched. */
    uint64_t stamp;
    size_t mapping_count;
};

void usp_runtime_deinit(struct usp_runtime *runtime);

/* When a thread was seen, and what was noted of it then. */
struct usp_moment {
    /* The sooner after it the runtime is read, the better. 0 if the thread stands still meanwhile.
     */
    uint64_t time_ns;
    uint64_t thread_pointer; /* 0 if it is unknown */
    struct usp_capture capture;
    bool is_from_perf; /* which takes no captures */
};

static inline bool usp_moment_is_still(const struct usp_moment *moment)
{
    return !moment->time_ns;
}

/*
 * As usp_walk, and gives the runtime's frames their infos. This and the next return whether the
 * stack rests on what was read.
 */
bool usp_runtime_walk(struct usp_runtime *runtime, struct usp_walker *walker,
                      const struct usp_snapshot *snapshot, const struct usp_moment *moment,
                      struct usp_stack *stack);
/* Adds the frames that an interpreter keeps off the stack, among those from `first` on. */
bool usp_runtime_merge(struct usp_runtime *runtime, const struct usp_moment *moment, size_t first,
                       struct usp_stack *stack);

/* The runtime's own name for the thread, or NULL. The result holds until the next call. */
const char *usp_runtime_thread_name(struct usp_runtime *runtime, int32_t tid);

/* These two go by a file's name alone. The first is USP_KIND_NATIVE for a file of no runtime. */

bool usp_runtime_file_needs_capture(const char *path);
