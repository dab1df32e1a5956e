/*
 * What a sample's value measures. CPU time, waiting, bytes and counts differ only in this. The set
 * is open: a recording describes each type that it uses, and outputs go by the description.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#define USP_UNIT_NANOSECONDS "nanoseconds"
#define USP_UNIT_BYTES "bytes"
#define USP_UNIT_COUNT "count"

/* A sample of this event is a wait. */
#define USP_EVENT_OFF_CPU "off-cpu"
#define USP_EVENT_WALL_TIME "wall-time"
/* Its verb, where each wait is one sample. */
#define USP_VERB_WALL_TIME "running or waiting"

/* Give either all four strings, or only the event of a standard type. */
struct usp_value_type {
    const char *event; /* unique; users select the type by this name */
    const char *name;  /* the sample type in pprof and OTLP, such as "cpu" */
    const char *unit;
    /*
     * Empty if the samples are taken at intervals, so that reports can count them. Otherwise their
     * number means nothing, and reports show the sum of their values and this word: "2 s blocked".
     */
    const char *verb;
};

/* The type of one of perf's or Unspool's own events. Any other event is taken for a counter. */
struct usp_value_type usp_standard_value_type(const char *event);

static inline bool usp_value_is_periodic(const struct usp_value_type *type)
{
    return !*type->verb;
}

static inline bool usp_value_has_unit(const struct usp_value_type *type, const char *unit)
{
    return !strcmp(type->unit, unit);
}
