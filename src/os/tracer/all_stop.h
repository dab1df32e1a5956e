/*
 * Pauses a process that has LeakSanitizer (leak_check.h). Any of its threads may call exit and so
 * begin a check, which fails if another is traced. So they all stop together, and go together.
 *
 * Linux attaches to one thread at a time, and stopping it takes a second call. That leaves an
 * unsafe moment of a few microseconds. It does harm only if the tracer loses its CPU just then, and
 * the program exits before the tracer has it back.
 */
#pragma once

#include "os/tracer/messages.h"

/* Returns USP_PAUSE_TAKEN if the request's pause may go on. */
enum usp_pause_outcome usp_all_stop_begin(const struct usp_pause_request *request);
/* Call this as each thread stops, since it may have been starting another when it was seized. */
void usp_all_stop_add_new_threads(int32_t pid, const struct usp_arch *arch);

enum usp_all_stop_state {
    USP_ALL_STOP_NOT_DUE,          /* to end, or there is none */
    USP_ALL_STOP_AWAITS_OTHERS,    /* it ends once the other tracees have gone, so seize no more */
    USP_ALL_STOP_ENDS_WITH_THREAD, /* the tracing thread is to exit, which detaches all at once */
};

/* Call this after every event. It lets threads go one by one if they cannot go together. */
enum usp_all_stop_state usp_all_stop_review(void);

/* Whether that process, which may be 0, is the child with which LeakSanitizer checks its parent. */
bool usp_is_leak_checker(int32_t child);
