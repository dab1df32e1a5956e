/* All of a pprof profile but its samples: its strings, and its locations as frames. */
#pragma once

#include "input/pprof/wire.h"
#include "input/stack_builder.h"

/* The fields of the message Profile. */
enum {
    USP_PPROF_SAMPLE_TYPE = 1,
    USP_PPROF_SAMPLE,
    USP_PPROF_MAPPING,
    USP_PPROF_LOCATION,
    USP_PPROF_FUNCTION,
    USP_PPROF_STRING,
    USP_PPROF_DROP_FRAMES,
    USP_PPROF_KEEP_FRAMES,
    USP_PPROF_TIME,
    USP_PPROF_DURATION,
    USP_PPROF_PERIOD_TYPE,
    USP_PPROF_PERIOD,
    USP_PPROF_COMMENT,
    USP_PPROF_DEFAULT_SAMPLE_TYPE,
    USP_PPROF_FIELD_COUNT
};

/* Zero it, and set `builder.profile`. */
struct usp_pprof_tables {
    struct usp_stack_builder builder;
    const char *problem; /* the first thing that is wrong with the file; or NULL */
    usp_id *strings;     /* stb_ds array */
    size_t long_text_size;
    /* stb_ds maps, by the file's ids */
    struct usp_pprof_mapping *mappings;
    struct usp_pprof_function *functions;
    struct {
        uint64_t key;
        usp_id value;
    } * frames;
};

void usp_pprof_tables_read(struct usp_pprof_tables *tables, struct usp_bytes file);
void usp_pprof_tables_deinit(struct usp_pprof_tables *tables);

/* Sets the problem, unless there is one already or `is_wrong` is false. */
static inline void usp_pprof_refuse_if(bool is_wrong, struct usp_pprof_tables *tables,
                                       const char *problem)
{
    if (is_wrong && !tables->problem)
        tables->problem = problem;
}

/* These set the problem if the file is at fault. */
struct usp_wire_numbers usp_pprof_numbers(struct usp_pprof_tables *tables,
                                          struct usp_bytes message);
usp_id usp_pprof_string(struct usp_pprof_tables *tables, uint64_t index);
const char *usp_pprof_text(struct usp_pprof_tables *tables, uint64_t index);
