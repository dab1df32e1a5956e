/* A mutex that is held to the end of a block. */
#pragma once

#include "base/common.h"

#include <pthread.h>

static inline pthread_mutex_t *usp_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void usp_unlock_at(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define USP_HOLD(mutex)                                                                            \
    __attribute__((unused)) USP_CLEANUP(usp_unlock_at) pthread_mutex_t *held_ = usp_lock(mutex)
/* NOLINTEND(bugprone-macro-parentheses) */
