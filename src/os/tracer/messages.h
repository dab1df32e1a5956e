/* The messages that Unspool and its tracer process exchange, through pipes and shared memory. */
#pragma once

#include "os/thread_copy.h"
#include "os/thread_watch.h"

#define USP_TRACER_NAME "usp-tracer"

enum {
    USP_MOST_PAUSES = 1024 /* under way at once */
};

struct usp_pause_request {
    struct usp_task_id task;
    const struct usp_arch *arch; /* of the process; with NULL, no wait is interrupted */
    /* Unless 0, the thread stays stopped until it is released, or Unspool is silent for so long. */
    uint64_t hold_ns;
    bool has_exposed_sibling; /* another thread is often in a call that any signal cuts short */
    bool checks_leaks;        /* see all_stop.h */
    bool expects_one_thread;  /* if there are more, `checks_leaks` may be out of date */
    bool is_one_off;          /* the pause is not repeated, so a brief risk is acceptable */
};

enum usp_pause_outcome {
    USP_PAUSE_TAKEN,
    USP_PAUSE_DEFERRED,               /* the pause would have done harm just now */
    USP_PAUSE_OUTDATED,               /* the request expected one thread */
    USP_PAUSE_SKIPPED_FOR_CHILDREN,   /* it would do harm while the thread has children */
    USP_PAUSE_SKIPPED_FOR_LEAK_CHECK, /* an unstoppable thread could begin a leak check */
    USP_PAUSE_REFUSED,
    USP_PAUSE_MISSED, /* the thread has ended, or has called exec */
};

struct usp_pause {
    struct usp_pause_request request;
    enum usp_pause_outcome outcome;
    int cause;            /* of a refusal, as an errno */
    bool was_repaired;    /* the stop interrupted a transfer */
    _Atomic bool is_held; /* the thread has not moved since it was copied */
    uint64_t time_ns;     /* when it was copied */
    struct usp_thread_progress progress;
    struct usp_thread_registers registers;
    struct usp_stack_bytes top;
};

/* Both processes map this. */
struct usp_tracer_memory {
    _Atomic int32_t unrestored_pid; /* the last process that usp_restore_privilege failed for */
    struct usp_pause pauses[USP_MOST_PAUSES];
};

/*
 * What Unspool sends to the tracer. The tracer answers a request with its `index`, as a uint32_t.
 */
struct usp_tracer_message {
    uint32_t index;       /* of the pause that has a new request */
    int32_t released_tid; /* if not 0, the message releases this thread instead */
};
