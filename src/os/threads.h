/* Helpers to start a thread, and to wait on a condition variable with a deadline. */
#pragma once

#include "base/clock.h"
#include "os/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Ends the program if the thread cannot be started. */
static inline void usp_start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
    int cause = pthread_create(thread, NULL, run, context);
    if (!cause)
        return;
    usp_say("cannot start a thread: %s", strerror(cause));
    exit(USP_STATUS_FAILURE);
}

/* As pthread_cond_wait, but only until usp_now_ns reaches `time_ns`. */
static inline void usp_wait_until(pthread_cond_t *changed, pthread_mutex_t *lock, uint64_t time_ns)
{
    struct timespec time = usp_timespec(time_ns);
    pthread_cond_clockwait(changed, lock, CLOCK_MONOTONIC, &time);
}
