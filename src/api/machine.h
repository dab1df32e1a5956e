/* From the public machines and ABIs to architectures. */
#pragma once

#include "arch/arch.h"

#include <unspool/machine.h>

/* Each returns NULL for what is not supported. */
const struct usp_arch *usp_arch_of_machine(int machine);
const struct usp_arch *usp_arch_of_abi(int machine, int abi);

/* A public mask of 0 means all. */
static inline uint64_t usp_mask_or_all(uint64_t mask)
{
    return mask ? mask : UINT64_MAX;
}
