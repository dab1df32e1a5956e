#include "base/descriptor.h"

#include "base/failure.h"
#include "base/file.h"

#include <stdatomic.h>
#include <sys/resource.h>

enum {
    MOST_IN_LIBRARY = 32,
    LIBRARY_SHARE = 32, /* of the limit, one in so many */
};

static atomic_size_t kept_count;

int usp_descriptor_keep(int fd)
{
    if (fd < 0)
        return -1;
    size_t count = ++kept_count;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 4 * 3 &&
        (!usp_is_guest() || count <= USP_MIN(limit.rlim_cur / LIBRARY_SHARE, MOST_IN_LIBRARY)))
        return fd;
    usp_descriptor_give_back(fd);
    return -1;
}

void usp_descriptor_give_back(int fd)
{
    kept_count--;
    usp_close_at(&fd);
}
