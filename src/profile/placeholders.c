#include "profile/placeholders.h"

#include "walk/stack.h"

#include <inttypes.h>
#include <stdio.h>

usp_id usp_name_by_address(struct usp_profile *profile, const struct usp_location *location)
{
    const char *module = basename(profile->strings[profile->modules[location->module].path]);
    char name[300];
    if (usp_location_is_of_runtime(location) && !location->traits.execution)
        snprintf(name, sizeof name, "[unknown %s]", profile->kinds[location->kind]->name);
    else if (location->kind == USP_KIND_KERNEL && !location->function_start)
        snprintf(name, sizeof name, "%.255s", module);
    else
        snprintf(name, sizeof name, "%.255s%s0x%" PRIx64, module, *module ? "+" : "",
                 location->function_start);
    return usp_profile_string(profile, name);
}

char *usp_incomplete_marker(const struct usp_profile *profile, const struct usp_trace *trace)
{
    const char *end = profile->strings[trace->end];
    bool is_whole = !strcmp(end, usp_end_name(USP_END_ROOT)) ||
                    !strcmp(end, usp_end_name(USP_END_NO_USER_STACK));
    return !*end || is_whole ? NULL : usp_format("[incomplete: %s]", end);
}
