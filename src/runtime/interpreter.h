/*
 * The part that CPython and Ruby share. Their frames are not on the native stack, so this module
 * names the frames of a capture and merges them with the native frames.
 *
 * The evaluator is the native function that runs bytecode. One call of the evaluator runs a group
 * of frames, whose outermost is marked as an entry. Each group is therefore inserted on the
 * callee's side of one native frame of the evaluator.
 */
#pragma once

#include "runtime/remote_capturer.h"
#include "runtime/runtime.h"

enum usp_code_lookup {
    USP_FOUND_OTHER_CODE, /* the captured code has been freed since */
    USP_FOUND_FUNCTION,
    USP_FOUND_SHIM, /* a frame that the runtime's own tracebacks leave out */
};

/* What is learnt from an interpreter's file. */
struct usp_interpreter_file {
    struct usp_capture_config config; /* its addresses are the file's own, without the load bias */
    /* Empty for a known release. Any other is read with the layout of the last one before it. */
    char unknown_release[32];
    char assumed_release[16];
    uint64_t ids; /* Ruby's table of names, once a process has shown where it is */
};

struct usp_frame_in_context {
    struct usp_captured_frame frame;
    struct usp_captured_frame context; /* zeros if it has none */
};

/* An interpreter's state starts with this. */
struct usp_interpreter {
    struct usp_remote_capturer reader;
    struct usp_runtime *runtime;
    struct usp_capture_steps steps;
    /* Reads the function, file and line. A method in C has no file, and gets its caller's. */
    enum usp_code_lookup (*describe)(struct usp_interpreter *interpreter,
                                     const struct usp_frame_in_context *captured,
                                     struct usp_frame_info *info);
    /* Returns the part of a capture that is on this stack. May be NULL. */
    struct usp_capture (*choose)(struct usp_interpreter *interpreter, struct usp_capture capture,
                                 size_t first, const struct usp_stack *stack);
    /*
     * The last walk met JIT-compiled code, which may not have stored its frame's position: bit n is
     * set if that was inside evaluator n, counted from the innermost.
     */
    uint64_t stale_groups;
    bool has_run; /* some stack has passed through its file */
    /* For an unknown release, which gives no frames until a sample has borne the layout out. */
    bool is_proven;
    unsigned failed_proofs;

    struct {
        struct usp_frame_in_context key;
        uint32_t value;
    } * known_infos;
    /* Names that took a search to find, by their frames without a position. A value may be NULL. */
    struct {
        struct usp_captured_frame key;
        const char *value;
    } * known_names;
    /* stb_ds arrays, which each merge fills anew. */
    struct usp_captured_frame *chosen;
    struct usp_named_frame *named_frames;
    struct usp_frame *native_frames;
};

/* The plug-in of an interpreter's JIT, and what it needs during one walk. */
struct usp_jit_walk {
    struct usp_plugin plugin;
    struct usp_interpreter *interpreter;
    const struct usp_snapshot *snapshot;
    size_t first; /* the index of the first user frame */
};

/* For a kind's `create`. The reader gets the file's config, to which the kind adds the bias. */
void usp_interpreter_init(struct usp_interpreter *interpreter, struct usp_runtime *runtime);

/* How many of the frames from `first` on are the evaluator's. */
size_t usp_interpreter_count_evaluators(const struct usp_interpreter *interpreter, size_t first,
                                        const struct usp_stack *stack);

/* A kind can use these as its operations. Its state must come from malloc. */
void usp_interpreter_destroy(void *state);
void usp_interpreter_forget_infos(void *state);
bool usp_interpreter_merge(void *state, const struct usp_moment *moment, size_t first,
                           struct usp_stack *stack);
