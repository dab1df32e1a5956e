/* The names that reports show for unnamed functions and missing frames. */
#pragma once

#include "profile/profile.h"

enum {
    USP_PLACEHOLDER_SIZE = 300
};

/* Returns a name such as "libc.so.6+0x1234" for a function that has none. */
usp_id usp_name_by_address(struct usp_profile *profile, const struct usp_location *location);
/* The same, for a profile that must not change. */
void usp_write_placeholder(const struct usp_profile *profile, const struct usp_location *location,
                           char name[USP_PLACEHOLDER_SIZE]);
/*
 * Returns "[incomplete: REASON]", which stands for a stack's missing outer frames. From malloc;
 * NULL unless the stack is known to be incomplete.
 */
char *usp_incomplete_marker(const struct usp_profile *profile, const struct usp_trace *trace);
