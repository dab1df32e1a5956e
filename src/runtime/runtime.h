/*
 * The interface of a language runtime, such as a JVM or CPython. It has three levels:
 *
 *   a kind      the operations, which list.inc names
 *   a file      what has been learnt from a file that holds the runtime, once for all processes
 *   an instance what has been read from one process
 *
 * A process may have any number of instances, which process/runtimes.h drives together.
 */
#pragma once

#include "runtime/capture.h"
#include "runtime/frame_info.h"
#include "runtime/remote.h"
#include "walk/plugin.h"

/* When a thread was sampled, and what the engine recorded of it at that instant. */
struct usp_moment {
    uint64_t time_ns;        /* 0 if the thread stays stopped while it is unwound */
    uint64_t thread_pointer; /* 0 if it is unknown */
    uint64_t sp;             /* 0 if the kernel has walked the stack */
    bool lacks_captures;     /* the engine cannot capture interpreter frames */
    struct usp_capture capture;
};

static inline bool usp_moment_is_still(const struct usp_moment *moment)
{
    return !moment->time_ns;
}

struct usp_runtime_file {
    const struct usp_runtime_kind *kind;
    size_t rank; /* of the kind, in list.inc */
    struct usp_module *module;
    struct usp_range *evaluator; /* from the kind's `find_evaluator` */
    bool was_read;               /* which is put off until a process needs the next two */
    void *data;                  /* from the kind's `read_file` */
    char *problem;               /* why `read_file` failed, or NULL */
};

/* An instance. Its address never changes. */
struct usp_runtime {
    /* The file may be replaced by another copy of the same build, so keep no pointer into it. */
    struct usp_runtime_file *file;
    uint64_t bias;            /* a run-time address minus the address in the file */
    struct usp_range mapping; /* the largest of the file's code */
    /* Captures carry this. It is the same wherever this file is loaded at this address. */
    uint64_t id;
    struct usp_remote remote;
    int32_t parent_pid; /* if it came with a fork; the parent then has much the same memory */
    struct usp_frame_infos *infos; /* the process's */
    struct usp_moment moment;      /* of the sample that is being unwound */

    void *state;      /* the kind's; NULL until it has understood the process */
    bool is_starting; /* `create` sets this if it is sure that it was called too early */
    unsigned try_count;
    char *warning;  /* what the user should know of all its samples, or NULL */
    bool has_gap;   /* the sample that is being unwound lacks some of its frames */
    char *gap_note; /* why the last such sample did, if `warning` does not say */
    /*
     * When the runtime was found. Each late read moves this time forward. Engines read samples
     * sooner while it is recent.
     */
    uint64_t calm_since_ns;
    unsigned urgent_count; /* after a late read: how many more walks are to be done at once */

    /* The kind sets this if it has frames to capture. Engines use it once `config->kind` is set. */
    const struct usp_capture_config *config;
};

/* Any operation but `create` and `destroy` may be NULL. */
struct usp_runtime_kind {
    const struct usp_frame_kind *frame_kind;
    const char *symbols[2]; /* a file holds the runtime if it defines one of these */
    bool (*is_in)(const struct usp_module *module); /* or if this says so */

    /* Its frames need an engine that reads them at the instant of the sample. */
    bool needs_captures;
    /* `create` reads nothing from the process, so it is called as soon as the file is mapped. */
    bool is_ready_when_mapped;
    /* Its plug-in owns no generated code. The walker itself says when its frames are missing. */
    bool only_joins_stacks;

    /*
     * Returns an stb_ds array of the file's code that runs the language's, even for an unknown
     * release. A stack that passes through that code must have frames of the runtime.
     */
    struct usp_range *(*find_evaluator)(const struct usp_module *module);
    /* Learns what holds for every process. Returns NULL if the file is not understood. */
    void *(*read_file)(const struct usp_module *module, struct usp_error *error);
    void (*free_file)(void *data);

    /* Returns the state, or NULL if the process is not understood, as when it is still starting. */
    void *(*create)(struct usp_runtime *runtime, struct usp_error *error);
    void (*destroy)(void *state);
    /* Drops every info number and text pointer that the state holds from the process's infos. */
    void (*forget_infos)(void *state);

    /* Called first for every sample of the process, even one that the kernel has walked. */
    void (*note_sample)(void *state, const struct usp_moment *moment);

    /* Returns the plug-in that unwinds JIT-compiled code. The user's frames start at `first`. */
    struct usp_plugin *(*begin_walk)(void *state, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first);
    /* Returns true if the walk has read the process's memory. */
    bool (*end_walk)(void *state, struct usp_stack *stack);
    /* For a plug-in that claims more code than it has: whether this code is surely its own. */
    bool (*has_code_at)(void *state, uint64_t address);

    /*
     * Inserts interpreter frames, which are not on the native stack, among those from `first` on.
     * Returns true if the stack passes through the interpreter.
     */
    bool (*merge)(void *state, const struct usp_moment *moment, size_t first,
                  struct usp_stack *stack);

    /* The runtime's own name for the thread, or NULL. The result is valid until the next call. */
    const char *(*thread_name)(void *state, int32_t tid);
};

/* The rest are helpers for the kinds. */

/* Warns that the runtime's frames are missing, and says why. Only the first warning is kept. */
USP_PRINTF(2) void usp_runtime_warn(struct usp_runtime *runtime, const char *format, ...);
/* Makes the sample end `runtime-frames-missing`. `cause` also gives the remedy, and may be NULL. */
void usp_runtime_note_gap(struct usp_runtime *runtime, const char *cause);
/* Whether the frame is in the file's `evaluator`. */
bool usp_runtime_is_evaluator(const struct usp_runtime *runtime, const struct usp_frame *frame);
/* Whether the frame is anywhere in the runtime's file. */
bool usp_runtime_holds(const struct usp_runtime *runtime, const struct usp_frame *frame);
/*
 * Call this when a sample's code was freed before it could be read. Later samples are then read
 * sooner, and the next few at once if the engine can do that.
 */
void usp_runtime_note_late_read(struct usp_runtime *runtime);
/* The info of a frame of the runtime that cannot be named. */
uint32_t usp_runtime_unknown_info(struct usp_runtime *runtime);
/* The info of a frame in code that the runtime has generated for its own use. */
uint32_t usp_runtime_stub_info(struct usp_runtime *runtime, const char *name);
/* Fails for a 32-bit file, since the runtimes' layouts are known only for x86-64 and aarch64. */
bool usp_runtime_file_is_64_bit(const struct usp_module *module, struct usp_error *error);
