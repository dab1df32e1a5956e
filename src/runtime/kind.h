/* What each runtime provides. runtime.c lists them. */
#pragma once

#include "runtime/runtime.h"

struct usp_runtime_kind {
    const char *frames; /* what a warning says is missing */
    bool (*is_in)(const struct usp_module *module);
    /* NULL if the process is not understood, which may be only because it is still starting. */
    void *(*create)(struct usp_runtime *runtime, struct usp_error *error);
    void (*destroy)(void *state);
    bool (*walk)(void *state, struct usp_walker *walker, const struct usp_snapshot *snapshot,
                 uint64_t time_ns, struct usp_stack *stack);
    const char *(*thread_name)(void *state, int32_t tid);
};

extern const struct usp_runtime_kind usp_hotspot;
