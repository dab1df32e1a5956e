/* A process's language runtimes, which are found in its mappings and walk a stack together. */
#pragma once

#include "process/modules.h"
#include "walk/walker.h"

/* A zeroed set is empty. It must not move once it has been used. */
struct usp_runtimes {
    struct usp_runtime **all; /* stb_ds array, in the order of runtime/list.inc */
    struct usp_frame_infos infos;
    bool is_current; /* the space has been searched since it last changed in a way that matters */
    size_t opened_count; /* at that search */
};

/* Leaves the set empty. */
void usp_runtimes_deinit(struct usp_runtimes *runtimes);
/* Gives the empty set of a new child the runtimes of its parent. */
void usp_runtimes_fork(const struct usp_runtimes *parent, int32_t parent_pid,
                       struct usp_runtimes *child);
/* Call this when `module` is mapped at the addresses, or with NULL when they are unmapped. */
void usp_runtimes_note_mapping(struct usp_runtimes *runtimes, struct usp_range addresses,
                               struct usp_module *module);
/* Adds the runtimes that have been mapped, and drops those that have gone. Cheap if none has. */
void usp_runtimes_update(struct usp_runtimes *runtimes, const struct usp_space *space);
/*
 * The same for a process whose memory cannot be read. It looks only in the files that walks have
 * opened, of which there are `opened_count` in all, and only for frames that are off the stack.
 */
void usp_runtimes_update_from_files(struct usp_runtimes *runtimes, const struct usp_space *space,
                                    size_t opened_count);
/* Makes the capture configs that need no sample, so that an engine has them for the first. */
void usp_runtimes_prepare(struct usp_runtimes *runtimes);
/* Whether any has frames that must be read at the instant of the sample. */
bool usp_runtimes_need_captures(const struct usp_runtimes *runtimes);

/* Call this before the next two. Each runtime gets the capture that has its id, if there is one. */
void usp_runtimes_begin_sample(struct usp_runtimes *runtimes, const struct usp_remote *remote,
                               const struct usp_moment *moment, const struct usp_capture *captures,
                               size_t capture_count);
/* As usp_walk, through each runtime's generated code. Returns true if it has read the process. */
bool usp_runtimes_walk(struct usp_runtimes *runtimes, struct usp_walker *walker,
                       const struct usp_snapshot *snapshot, struct usp_stack *stack);
/*
 * Copies `native` to `merged`, with each interpreter's frames among those from `first` on. Returns
 * false, and leaves `merged` undefined, if the stack passes through no interpreter.
 */
bool usp_runtimes_merge(struct usp_runtimes *runtimes, const struct usp_stack *native, size_t first,
                        struct usp_stack *merged);
/* Call this last. Returns whether the stack passes through a runtime that has given no frames. */
bool usp_runtimes_lack_frames(struct usp_runtimes *runtimes, const struct usp_space *space,
                              const struct usp_stack *native, size_t first);

/* A runtime's own name for the thread, or NULL. The result holds until the next call. */
const char *usp_runtimes_thread_name(const struct usp_runtimes *runtimes, int32_t tid);
/* Copies the configs that an engine is to capture frames with, and returns how many there are. */
size_t usp_runtimes_capture_configs(struct usp_runtimes *runtimes,
                                    struct usp_capture_config *configs, size_t most);
/* The latest `calm_since_ns` of any, or 0. */
uint64_t usp_runtimes_calm_since(const struct usp_runtimes *runtimes);
/* Whether a recent sample was read too late, so that the next ones should not wait for a batch. */
bool usp_runtimes_are_urgent(const struct usp_runtimes *runtimes);
/* Starts an empty table of infos, and returns the old one for the caller to deinitialise. */
struct usp_frame_infos usp_runtimes_renew_infos(struct usp_runtimes *runtimes);
