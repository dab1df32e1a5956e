/* A profile's value types and time range, in the form that other tools' formats need. */
#pragma once

#include "profile/profile.h"

struct usp_measure {
    usp_id id;                  /* the type's index in the profile */
    struct usp_value_type type; /* no two measures of a profile have the same name */
    uint64_t period;            /* the average; 0 if the type is not periodic */
};

/* Returns a measure for each type that has samples, as an stb_ds array. */
struct usp_measure *usp_measures_of(const struct usp_profile *profile);

/* The time that a profile covers, in ns since 1970. It starts at 0 if the date is unknown. */
struct usp_range usp_profile_dates(const struct usp_profile *profile);

/* Other tools' formats use signed numbers. */
static inline int64_t usp_signed_weight(uint64_t weight)
{
    return (int64_t)USP_MIN(weight, INT64_MAX);
}
