/* Writes times and sizes for people. */
#pragma once

#include "profile/value_type.h"

#include <stdint.h>

struct usp_amount {
    char text[24];
};

/* Gives three digits and a unit, such as "1.25 ms". */
struct usp_amount usp_time_amount(uint64_t ns);
/* The same for a time or a size. Any other unit gives the plain number. */
struct usp_amount usp_amount_of(const struct usp_value_type *type, uint64_t weight);
