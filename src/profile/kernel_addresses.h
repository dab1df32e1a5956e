/*
 * Replaces kernel addresses with serial numbers. A single address reveals where the kernel was
 * loaded (KASLR), which an exploit needs. Offsets from the kernel's base are not safe either: the
 * offset of a kernel module gives the base away.
 */
#pragma once

#include "profile/profile.h"

/* The numbers assigned so far, shared by profiles that are read together. Zero it to start. */
struct usp_kernel_serials {
    struct usp_intern_set set;
    uint64_t *addresses; /* indexed by serial number minus 1 */
};

void usp_kernel_serials_deinit(struct usp_kernel_serials *serials);

/* No kernel address is this low, even on a 32-bit machine. */
static inline bool usp_is_kernel_serial(uint64_t address)
{
    return address < USP_BIT(30);
}

/*
 * Replaces the addresses in frames, names and notes, so the profile must already be named.
 * `serials` may be NULL if no other profile has to use the same numbers.
 */
void usp_profile_hide_kernel_addresses(struct usp_profile *profile,
                                       struct usp_kernel_serials *serials);
