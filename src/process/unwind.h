/* The one function that turns what an engine or an input has of a thread into its stack. */
#pragma once

#include "process/tasks.h"
#include "walk/precise.h"

/* What there is of the user's stack. */
enum usp_user_stack {
    USP_USER_SNAPSHOT,       /* registers and memory, which are to be walked */
    USP_USER_FRAME_POINTERS, /* frames that perf found by frame pointers, which are to be checked */
    USP_USER_BRANCH_RECORDS, /* the frame at the PC, whose callers are in `branches` */
    USP_USER_WALKED,         /* frames that the kernel found with Unspool's own tables */
};

struct usp_unwind_input {
    enum usp_user_stack user_stack;
    size_t first; /* the index of the user's first frame, which follows the kernel's */
    bool in_kernel;
    struct usp_snapshot snapshot; /* its space, and a live way to read code, are filled in */
    bool has_sampled_code;        /* the snapshot's own way to read code is to stay */
    struct usp_moment moment;
    const struct usp_capture *captures; /* one for each runtime whose frames the engine captured */
    size_t capture_count;
    /* The process's memory, if it is not live. Without that, runtimes are not looked for. */
    const struct usp_remote *remote;

    /* Only a perf.data has these. Branch records need the event's cache too. */
    struct usp_precise_event event;
    struct usp_bytes branches;

    /* An engine may tell at each sample which program runs, and how much code it has mapped. */
    uint64_t image_id;
    uint64_t code_pages;
    bool expects_events; /* so a program that came without any will report no mappings either */
};

struct usp_unwound {
    const struct usp_stack *stack; /* holds until the next unwind */
    bool has_read_process; /* it rests on memory as that is now, and not on the snapshot alone */
    bool lacks_thread_pointer; /* with that, an interpreter's frames could have been found */
};

/*
 * Reads the runtimes of a live process ahead of its first sample. A JVM is then watched from here
 * on, and so that sample is not in doubt however late it is read.
 */
void usp_unwind_prepare(struct usp_tasks *tasks, struct usp_process *process);

/*
 * The caller has put into `tasks->stack` the frames that are known already. This adds the rest of
 * the native ones there, and returns the whole stack.
 */
struct usp_unwound usp_unwind_thread(struct usp_tasks *tasks, struct usp_thread *thread,
                                     struct usp_unwind_input *input);
