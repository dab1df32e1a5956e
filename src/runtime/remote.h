/*
 * Reads the memory of the process that a runtime lives in. A read gives the memory as it is now,
 * which may differ from what it was at the time of the sample.
 */
#pragma once

#include "base/common.h"

struct usp_remote {
    /* Returns how many bytes could be read. A short read gives the first bytes. */
    size_t (*read)(const struct usp_remote *remote, uint64_t address, size_t size, void *out);
    /* Returns a thread's id inside its own pid namespace. NULL if ids need no translation. */
    int32_t (*inner_id)(int32_t tid);
    void *context;
    int32_t pid;
    int32_t tid; /* of the thread that is being walked */
};

/* Reads into `buffer`, and returns as many of the bytes as could be read. */
static inline struct usp_bytes usp_remote_bytes(const struct usp_remote *remote, uint64_t address,
                                                size_t size, void *buffer)
{
    return (struct usp_bytes){buffer, size ? remote->read(remote, address, size, buffer) : 0};
}

/* Reads a number of at most 8 bytes. Returns 0 if it cannot be read. */
static inline uint64_t usp_remote_number(const struct usp_remote *remote, uint64_t address,
                                         size_t size)
{
    uint64_t value = 0;
    return usp_remote_bytes(remote, address, size, &value).size == size ? value : 0;
}

static inline uint64_t usp_remote_word(const struct usp_remote *remote, uint64_t address)
{
    return usp_remote_number(remote, address, sizeof(uint64_t));
}

/* Returns a copy from malloc, or no bytes if some are unreadable or there are more than `most`. */
struct usp_bytes usp_remote_copy(const struct usp_remote *remote, struct usp_range addresses,
                                 size_t most);
