/* Tests whether the calling thread has a capability in its effective set. */
#pragma once

#include "base/common.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline bool usp_has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}
