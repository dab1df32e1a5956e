#include "source/descriptors.h"

#include "base/common.h"

#include <sys/resource.h>

enum {
    MOST_RESERVED = 1024
};

void usp_allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* A new descriptor has the lowest free number, so that tells how many are in use. */
bool usp_may_keep_descriptor(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd < limit.rlim_cur - USP_MIN(limit.rlim_cur / 3, (rlim_t)MOST_RESERVED);
}
