/* The memory of the process that a runtime lives in, as it is now. */
#pragma once

#include "base/common.h"

struct usp_remote {
    /* Returns how many bytes could be read, from the first on. */
    size_t (*read)(const struct usp_remote *remote, uint64_t address, size_t size, void *out);
    /* The id that a thread has inside its pid namespace. NULL if that is the same. */
    int32_t (*inner_id)(int32_t tid);
    void *context;
    int32_t pid;
    int32_t tid; /* of the thread that is being walked */
};

/* As many of the bytes as can be read, in `buffer`. */
static inline struct usp_bytes usp_remote_bytes(const struct usp_remote *remote, uint64_t address,
                                                size_t size, void *buffer)
{
    return (struct usp_bytes){buffer, size ? remote->read(remote, address, size, buffer) : 0};
}

/* A number of at most 8 bytes; 0 if it cannot be read. */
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

/* All the bytes, from malloc; or none, if they cannot be read or are more than `most`. */
struct usp_bytes usp_remote_copy(const struct usp_remote *remote, struct usp_range addresses,
                                 size_t most);
