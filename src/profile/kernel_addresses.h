/*
 * One kernel address tells a reader where the kernel was loaded, which an exploit needs. Serial
 * numbers take their place. Offsets from the kernel's base would not do: a module's give it away.
 */
#pragma once

#include "profile/profile.h"

/* The numbers given so far, for profiles that are read together. A zeroed one is ready. */
struct usp_kernel_serials {
    struct usp_intern_set set;
    uint64_t *addresses; /* by serial number, less one */
};

void usp_kernel_serials_deinit(struct usp_kernel_serials *serials);

/* No kernel lies this low, even on a 32-bit machine. */
static inline bool usp_is_kernel_serial(uint64_t address)
{
    return address < USP_BIT(30);
}

/*
 * Replaces the addresses in frames, names and notes, so the profile must have been named already.
 * `serials` may be NULL for a profile that stands alone.
 */
void usp_profile_hide_kernel_addresses(struct usp_profile *profile,
                                       struct usp_kernel_serials *serials);
