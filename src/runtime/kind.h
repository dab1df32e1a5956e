/* What each runtime provides. runtime.c lists them. */
#pragma once

#include "runtime/runtime.h"

struct usp_runtime_kind {
    const struct usp_frame_kind *frame_kind;
    const char *file_names[3]; /* shell patterns for the file that holds it */
    const char *symbol;        /* which that file defines; NULL if its name is proof enough */
    bool needs_capture;

    /* NULL if the process is not understood, which may be only because it is still starting. */
    void *(*create)(struct usp_runtime *runtime, struct usp_error *error);
    void (*destroy)(void *state);

    /*
     * One is for the code that a runtime makes, and one for the frames that it keeps off the stack.
     * Either may be NULL. Both return whether the stack rests on what they have read.
     */
    bool (*walk)(void *state, struct usp_walker *walker, const struct usp_snapshot *snapshot,
                 const struct usp_moment *moment, struct usp_stack *stack);
    bool (*merge)(void *state, const struct usp_moment *moment, size_t first,
                  struct usp_stack *stack);

    const char *(*thread_name)(void *state, int32_t tid); /* may be NULL */
};

extern const struct usp_runtime_kind usp_hotspot, usp_v8, usp_cpython, usp_ruby;

/* For the kinds: says once what their frames lack, and why. */
USP_PRINTF(2) void usp_runtime_warn(struct usp_runtime *runtime, const char *format, ...);
/* For the kinds: something had gone by the time that it was read, so the next is to be sooner. */
void usp_runtime_note_late_read(struct usp_runtime *runtime);
/* For the kinds: the info of a frame of theirs that cannot be named. */
uint32_t usp_runtime_unknown_info(struct usp_runtime *runtime);
/* For the kinds: the info of a frame in code that the runtime has made for its own use. */
uint32_t usp_runtime_stub_info(struct usp_runtime *runtime, const char *name);
/* The same layouts serve x86-64 and aarch64. */
bool usp_runtime_is_64_bit(const struct usp_runtime *runtime, struct usp_error *error);

/* As usp_walk, with a plug-in that leaves the runtime's own frames. */
static inline void usp_walk_with_plugin(struct usp_walker *walker,
                                        const struct usp_snapshot *snapshot,
                                        struct usp_plugin *plugin, struct usp_stack *stack)
{
    struct usp_snapshot with_plugin = *snapshot;
    with_plugin.plugin = plugin;
    usp_walk(walker, &with_plugin, stack);
}
