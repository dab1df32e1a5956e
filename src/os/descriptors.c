#include "os/descriptors.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MOST_RESERVED = 1024,
    LEAST_FREE = 48,
    TABLE_SIZE = 1 << 16, /* a descriptor table of this size takes half a megabyte */
};

bool usp_check_descriptors(struct usp_error *error)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    USP_AUTO_CLOSE int lowest = open("/", O_PATH | O_CLOEXEC);
    /*
     * Grow the descriptor table now. Once there are threads, Linux waits for an RCU grace period
     * each time it doubles the table, and a short-lived program's file can vanish meanwhile.
     */
    close(fcntl(lowest, F_DUPFD_CLOEXEC, (int)USP_MIN(limit.rlim_cur, (rlim_t)TABLE_SIZE) - 1));
    return (lowest >= 0 && (rlim_t)lowest + LEAST_FREE <= limit.rlim_cur) ||
           usp_fail(error, "a limit of %llu open files leaves too few; raise it with ulimit -n",
                    (unsigned long long)limit.rlim_cur);
}

/* A new descriptor gets the lowest free number, so `fd` tells how many are in use. */
bool usp_may_keep_descriptor(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd < limit.rlim_cur - USP_MIN(limit.rlim_cur / 3, (rlim_t)MOST_RESERVED);
}
