/* The public address space: an internal one that forks share until they differ. */
#pragma once

#include "walk/space.h"

#include <unspool/address_space.h>

struct usp_shared_space {
    atomic_size_t owners;
    struct usp_space space;
    /* That of the files that were ever mapped, unless `is_mixed`. NULL before the first. */
    const struct usp_arch *arch;
    bool is_mixed;
};

struct usp_address_space {
    struct usp_shared_space *shared;
};
