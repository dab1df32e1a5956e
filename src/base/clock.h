/* CLOCK_MONOTONIC, which samples carry. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USP_NS_PER_S UINT64_C(1000000000)

static inline uint64_t usp_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * USP_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec usp_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / USP_NS_PER_S), (long)(ns % USP_NS_PER_S)};
}
