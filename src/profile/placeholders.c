#include "profile/placeholders.h"

#include "walk/stack.h"

#include <inttypes.h>
#include <stdio.h>

void usp_write_placeholder(const struct usp_profile *profile, const struct usp_location *location,
                           char name[USP_PLACEHOLDER_SIZE])
{
    const char *module = basename(profile->strings[profile->modules[location->module].path]);
    if (usp_location_is_of_runtime(location) && !location->traits.execution)
        snprintf(name, USP_PLACEHOLDER_SIZE, "[unknown %s]", profile->kinds[location->kind]->name);
    else if (location->kind == USP_KIND_KERNEL && !location->function_start)
        snprintf(name, USP_PLACEHOLDER_SIZE, "%.255s", module);
    else
        snprintf(name, USP_PLACEHOLDER_SIZE, "%.255s%s0x%" PRIx64, module, *module ? "+" : "",
                 location->function_start);
}

usp_id usp_name_by_address(struct usp_profile *profile, const struct usp_location *location)
{
    char name[USP_PLACEHOLDER_SIZE];
    usp_write_placeholder(profile, location, name);
    return usp_profile_string(profile, name);
}

char *usp_incomplete_marker(const struct usp_profile *profile, const struct usp_trace *trace)
{
    const char *end = profile->strings[trace->end];
    bool is_whole = !strcmp(end, usp_end_name(USP_END_ROOT)) ||
                    !strcmp(end, usp_end_name(USP_END_NO_USER_STACK));
    return !*end || is_whole ? NULL : usp_format("[incomplete: %s]", end);
}
