#include "os/priority.h"

#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_SLICE_NS = 100000,
    HIGHEST_PRIORITY = -20,
    RESET_ON_FORK = 1, /* SCHED_FLAG_RESET_ON_FORK */
};

/*
 * From Linux 6.12 on, a thread that asks for short time slices runs first when it wakes, but gets
 * no larger share of the CPU. Any user may ask for this, and older kernels ignore it.
 */
void usp_raise_priority(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0}; /* struct sched_attr, whose header clashes with sched.h */
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_SLICE_NS;
    attributes.flags = RESET_ON_FORK;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    if (attributes.nice != 0)
        return;
    attributes.nice = HIGHEST_PRIORITY;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
