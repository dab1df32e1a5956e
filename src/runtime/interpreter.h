/*
 * Names the frames of a capture, and puts them among the native ones. One call of the interpreter's
 * evaluator runs the frames up to an entry, so those go just inside that call's frame.
 */
#pragma once

#include "runtime/kind.h"

enum usp_finding {
    USP_FOUND_OTHER_CODE, /* or nothing */
    USP_FOUND_FUNCTION,
    USP_FOUND_SHIM, /* which the runtime's own tracebacks leave out */
};

/* The start of an interpreter's state. */
struct usp_interpreter {
    struct usp_remote_capturer reader;
    struct usp_capture_steps steps;
    /* Reads the function, file and line. A method in C has no file, and gets its caller's. */
    enum usp_finding (*describe)(struct usp_interpreter *interpreter,
                                 const struct usp_captured_frame *frame,
                                 struct usp_frame_info *info);

    bool is_top_compiled; /* in the last walk, so its innermost frame's position may be stale */

    struct usp_runtime *runtime;
    /* The rest are stb_ds arrays and a map. */
    struct usp_range *evaluator; /* in the file's own addresses */
    struct {
        struct usp_captured_frame key;
        uint32_t value;
    } * infos;
    struct usp_strand *strands;
    struct usp_frame *natives;
};

/* The runtime's config is then the reader's, once that has a kind. */
void usp_interpreter_init(struct usp_interpreter *interpreter, struct usp_runtime *runtime,
                          struct usp_range evaluator);
/* As a kind's `destroy`, for a state that came from malloc. */
void usp_interpreter_destroy(void *state);

size_t usp_interpreter_count_evaluators(const struct usp_interpreter *interpreter, size_t first,
                                        const struct usp_stack *stack);
/* As a kind's `merge`. */
bool usp_interpreter_merge(void *state, const struct usp_moment *moment, size_t first,
                           struct usp_stack *stack);
