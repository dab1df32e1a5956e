/* What the verbs' own threads need of pthreads. */
#pragma once

#include "cli.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Ends the program if it cannot. */
static inline void start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
    int cause = pthread_create(thread, NULL, run, context);
    if (cause)
        exit(fail("cannot start a thread: %s", strerror(cause)));
}

/* As pthread_cond_wait, but only until usp_now_ns reaches `time_ns`. */
static inline void wait_until(pthread_cond_t *changed, pthread_mutex_t *lock, uint64_t time_ns)
{
    struct timespec time = usp_timespec(time_ns);
    pthread_cond_clockwait(changed, lock, CLOCK_MONOTONIC, &time);
}
