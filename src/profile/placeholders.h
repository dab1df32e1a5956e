/* The names that reports give to what has none. */
#pragma once

#include "profile/profile.h"

/* For a function with no name. */
usp_id usp_name_by_address(struct usp_profile *profile, const struct usp_location *location);
/* For the outer frames that an incomplete stack lacks. From malloc; NULL if it is not known to. */
char *usp_gap_heading(const struct usp_profile *profile, const struct usp_trace *trace);
