#include "input/pprof/columns.h"

#include "base/clock.h"

#include <strings.h>

enum {
    MOST_TYPES = 64,
    /* A recording takes 255 bytes, and each of these may have to be escaped. */
    LONGEST_DESCRIPTION = 63,
};

struct measure {
    const char *name;
    const char *unit;
};

struct header {
    struct measure measures[MOST_TYPES];
    size_t count;
    struct measure period_measure;
    uint64_t period;
    const char *default_name;
};

static struct measure read_measure(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers fields = usp_pprof_numbers(tables, message);
    struct measure measure = {usp_pprof_text(tables, fields.of[1]),
                              usp_pprof_text(tables, fields.of[2])};
    usp_pprof_refuse_if(strlen(measure.unit) > LONGEST_DESCRIPTION, tables,
                        "a unit has a name of more than 63 bytes");
    return measure;
}

static void read_header(struct usp_pprof_tables *tables, struct usp_bytes file,
                        struct header *header)
{
    *header = (struct header){.period_measure = {"", ""}, .default_name = ""};
    struct usp_cursor cursor = usp_cursor_over(file);
    for (struct usp_wire_field field; !tables->problem && usp_wire_next(&cursor, &field);) {
        if (field.number == USP_PPROF_SAMPLE_TYPE && header->count == MOST_TYPES)
            usp_pprof_refuse_if(true, tables, "it has more than 64 sample types");
        else if (field.number == USP_PPROF_SAMPLE_TYPE)
            header->measures[header->count++] = read_measure(tables, field.bytes);
        else if (field.number == USP_PPROF_PERIOD_TYPE)
            header->period_measure = read_measure(tables, field.bytes);
        else if (field.number == USP_PPROF_PERIOD)
            header->period = field.value;
        else if (field.number == USP_PPROF_DEFAULT_SAMPLE_TYPE)
            header->default_name = usp_pprof_text(tables, field.value);
    }
}

/* Changes the unit to one of Unspool's if it can, and returns how many of that make one of it. */
static uint64_t convert_unit(const char **unit)
{
    static const struct {
        const char *name;
        const char *symbol;
        const char *unit;
        uint64_t scale;
    } units[] = {
        {"nanosecond", "ns", USP_UNIT_NANOSECONDS, 1},
        {"microsecond", "us", USP_UNIT_NANOSECONDS, USP_NS_PER_US},
        {"millisecond", "ms", USP_UNIT_NANOSECONDS, USP_NS_PER_MS},
        {"second", "s", USP_UNIT_NANOSECONDS, USP_NS_PER_S},
        {"byte", "b", USP_UNIT_BYTES, 1},
        {"kilobyte", "kb", USP_UNIT_BYTES, 1 << 10},
        {"megabyte", "mb", USP_UNIT_BYTES, 1 << 20},
        {"count", "", USP_UNIT_COUNT, 1},
    };
    for (size_t i = 0; i < USP_COUNT(units); i++) {
        if (!strncasecmp(*unit, units[i].name, strlen(units[i].name)) ||
            !strcasecmp(*unit, units[i].symbol)) {
            *unit = units[i].unit;
            return units[i].scale;
        }
    }
    return 1;
}

/* Unspool's own events have other names in pprof. */
static const char *event_of(struct measure measure)
{
    static const char *const events[] = {"cpu-time", USP_EVENT_WALL_TIME, USP_EVENT_OFF_CPU};
    for (size_t i = 0; i < USP_COUNT(events); i++) {
        struct usp_value_type type = usp_standard_value_type(events[i]);
        if (!strcmp(type.name, measure.name) && usp_value_has_unit(&type, measure.unit))
            return events[i];
    }
    return *measure.name ? measure.name : "value";
}

static struct usp_pprof_column column_of(struct usp_profile *profile, const struct header *header,
                                         size_t index, bool has_counts)
{
    struct measure measure = header->measures[index];
    bool has_period = !strcmp(measure.name, header->period_measure.name) &&
                      !strcmp(measure.unit, header->period_measure.unit);
    struct usp_pprof_column column = {.index = index, .scale = convert_unit(&measure.unit)};
    struct usp_value_type type = usp_value_type_named(event_of(measure));
    type.unit = measure.unit;
    bool is_time = usp_value_has_unit(&type, USP_UNIT_NANOSECONDS);
    bool is_bytes = usp_value_has_unit(&type, USP_UNIT_BYTES);
    column.is_periodic = usp_value_is_periodic(&type) && !is_bytes &&
                         (has_period ? header->period && (has_counts || is_time) : has_counts);
    column.period = column.is_periodic && !has_counts ? header->period : 0;
    if (!column.is_periodic && !*type.verb)
        type.verb = !strcmp(type.event, USP_EVENT_WALL_TIME) ? USP_VERB_WALL_TIME : "in all";
    column.type = usp_profile_value_type(profile, type);
    return column;
}

static bool counts_samples(struct measure measure)
{
    return (!strcmp(measure.name, "samples") || !strcmp(measure.name, "sample")) &&
           convert_unit(&measure.unit) == 1 && !strcmp(measure.unit, USP_UNIT_COUNT);
}

struct usp_pprof_columns usp_pprof_columns_read(struct usp_pprof_tables *tables,
                                                struct usp_bytes file)
{
    struct header header;
    read_header(tables, file, &header);
    struct usp_pprof_columns columns = {.value_count = header.count, .counts = -1};
    size_t first = header.count - 1; /* as in pprof, the last is the default unless one is named */
    for (size_t i = 0; i < header.count; i++) {
        if (counts_samples(header.measures[i]))
            columns.counts = (ptrdiff_t)i;
        if (*header.default_name && !strcmp(header.measures[i].name, header.default_name))
            first = i;
    }
    for (size_t i = 0; i < header.count && !tables->problem; i++) {
        if ((ptrdiff_t)i == columns.counts)
            continue;
        struct usp_pprof_column column =
            column_of(tables->builder.profile, &header, i, columns.counts >= 0);
        USP_EACH (other, columns.events)
            usp_pprof_refuse_if(other->type == column.type, tables,
                                "two of its sample types have the same name");
        size_t place = i == first ? 0 : arrlenu(columns.events);
        arrins(columns.events, place, column);
    }
    return columns;
}
