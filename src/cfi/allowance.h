/*
 * Functions can be made to share one long stretch of unwind information, so that their cost is the
 * product of the two. No compiler does that. Each format keeps an allowance, which bounds the sum.
 */
#pragma once

#include "base/map.h"
#include "cfi/format.h"

enum {
    USP_FREE_COST = 4096
};

struct usp_allowance {
    uint64_t spent;
    struct usp_map paid; /* its keys are the starts of functions */
};

void usp_allowance_deinit(struct usp_allowance *allowance);
bool usp_allowance_pay(struct usp_allowance *allowance, uint64_t start, uint64_t cost,
                       uint64_t whole);

/*
 * Charges a function, once, for the bytes that it reads of the `whole`. Returns NULL, or
 * why it may not be read.
 */
static inline const char *usp_allowance_charge(struct usp_allowance *allowance,
                                               const struct usp_function *function, uint64_t cost,
                                               uint64_t whole)
{
    return cost <= USP_FREE_COST ||
                   usp_allowance_pay(allowance, function->addresses.start, cost, whole)
               ? NULL
               : "too many functions share the same unwind information";
}
