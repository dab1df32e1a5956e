/*
 * Pauses a process that has LeakSanitizer (process/leak_check.h). Any of its threads may call exit
 * and so begin a leak check, which fails if another thread is being traced. All the threads are
 * therefore stopped together and detached together: an all-stop.
 *
 * Linux attaches to one thread at a time, and stopping the thread takes a second call. That leaves
 * an unsafe window of a few microseconds. The window does harm only if the tracer loses its CPU
 * just then, and the program exits before the tracer runs again.
 */
#pragma once

#include "os/tracer/tracees.h"

/* Seizes the threads of the request's process. Returns USP_PAUSE_TAKEN if the pause may go on. */
enum usp_pause_outcome usp_all_stop_begin(const struct usp_pause_request *request);
/*
 * For a thread that has been seized alone, in a process not yet known to have the sanitizer. If it
 * has just begun a check, its checker is made to wait with it.
 */
void usp_all_stop_if_checking(struct usp_tracee *tracee);
/* Call this as each thread stops, since it may have been creating a thread when it was seized. */
void usp_all_stop_add_new_threads(int32_t pid, const struct usp_arch *arch);

enum usp_all_stop_state {
    USP_ALL_STOP_NOT_DUE,          /* no all-stop is ready to end */
    USP_ALL_STOP_AWAITS_OTHERS,    /* it ends once the other tracees can go, so seize no more */
    USP_ALL_STOP_ENDS_WITH_THREAD, /* the tracing thread must exit, which detaches all at once */
};

/* Call this after every event. It detaches threads one by one if they cannot go together. */
enum usp_all_stop_state usp_all_stop_review(void);

/* Whether `child`, which may be 0, is the process that LeakSanitizer clones to check its parent. */
bool usp_is_leak_checker(int32_t child);
