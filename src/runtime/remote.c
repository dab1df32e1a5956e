#include "runtime/remote.h"

#include "base/alloc.h"

struct usp_bytes usp_remote_copy(const struct usp_remote *remote, struct usp_range addresses,
                                 size_t most)
{
    uint64_t size = addresses.end - addresses.start;
    if (!size || size > most)
        return (struct usp_bytes){0};
    void *buffer = usp_realloc(NULL, size);
    if (remote->read(remote, addresses.start, size, buffer) == size)
        return (struct usp_bytes){buffer, size};
    free(buffer);
    return (struct usp_bytes){0};
}
