#include "profile/value_type.h"

#include "base/common.h"

static const struct usp_value_type standard_types[] = {
    {"cpu-clock", "cpu", USP_UNIT_NANOSECONDS, ""},
    {"task-clock", "cpu", USP_UNIT_NANOSECONDS, ""},
    {"cpu-time", "cpu", USP_UNIT_NANOSECONDS, ""},
    {USP_EVENT_WALL_TIME, "wall", USP_UNIT_NANOSECONDS, ""},
    {USP_EVENT_OFF_CPU, "off_cpu", USP_UNIT_NANOSECONDS, "blocked"},
};

struct usp_value_type usp_standard_value_type(const char *event)
{
    for (size_t i = 0; i < USP_COUNT(standard_types); i++) {
        struct usp_value_type type = standard_types[i];
        size_t length = strlen(type.event);
        /* perf appends modifiers to a name, as in cpu-clock:u. */
        if (!strncmp(event, type.event, length) && strchr(":/", event[length])) {
            type.event = event;
            return type;
        }
    }
    return (struct usp_value_type){event, *event ? event : "samples", USP_UNIT_COUNT, ""};
}
