/* Times, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USP_NS_PER_US UINT64_C(1000)
#define USP_NS_PER_MS UINT64_C(1000000)
#define USP_NS_PER_S UINT64_C(1000000000)

static inline uint64_t usp_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * USP_NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t usp_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return usp_nanoseconds(now);
}

/* By the clock that samples carry. */
static inline uint64_t usp_now_ns(void)
{
    return usp_clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec usp_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / USP_NS_PER_S), (long)(ns % USP_NS_PER_S)};
}
