#include "cfi/allowance.h"

enum {
    /* More than once, since a better format can cut a function into parts. */
    MOST_READINGS = 16
};

void usp_allowance_deinit(struct usp_allowance *allowance)
{
    usp_map_deinit(&allowance->paid);
}

bool usp_allowance_pay(struct usp_allowance *allowance, uint64_t start, uint64_t cost,
                       uint64_t whole)
{
    if (usp_map_find(&allowance->paid, start))
        return true;
    if (allowance->spent >= MOST_READINGS * whole || usp_has_failed() ||
        !usp_map_put(&allowance->paid, start, true))
        return false;
    allowance->spent += USP_MIN(cost, whole);
    return true;
}
