#include "cfi/allowance.h"

#include "base/alloc.h"

enum {
    /* More than once, since a better format can cut a function into parts. */
    MOST_READINGS = 16
};

void usp_allowance_deinit(struct usp_allowance *allowance)
{
    hmfree(allowance->paid);
}

bool usp_allowance_pay(struct usp_allowance *allowance, uint64_t start, uint64_t cost,
                       uint64_t whole)
{
    if (hmget(allowance->paid, start))
        return true;
    if (allowance->spent >= MOST_READINGS * whole)
        return false;
    allowance->spent += USP_MIN(cost, whole);
    hmput(allowance->paid, start, true);
    return true;
}
