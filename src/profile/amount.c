#include "profile/amount.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    UNIT_COUNT = 4
};

/* Uses the largest unit that leaves a digit before the point. */
static struct usp_amount scaled(uint64_t number, const char *const units[UNIT_COUNT])
{
    double value = (double)number;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < UNIT_COUNT; unit++)
        value /= 1000;
    int decimals = unit ? (value < 99.95) + (value < 9.995) : 0;
    struct usp_amount amount;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, units[unit]);
    return amount;
}

struct usp_amount usp_time_amount(uint64_t ns)
{
    return scaled(ns, (const char *[]){"ns", "us", "ms", "s"});
}

struct usp_amount usp_amount_of(const struct usp_value_type *type, uint64_t weight)
{
    if (usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return usp_time_amount(weight);
    if (usp_value_has_unit(type, USP_UNIT_BYTES))
        return scaled(weight, (const char *[]){"B", "kB", "MB", "GB"});
    struct usp_amount amount;
    snprintf(amount.text, sizeof amount.text, "%" PRIu64, weight);
    return amount;
}
