/* Makes events of a pprof profile's sample types. Each sample has a value for every type. */
#pragma once

#include "input/pprof/tables.h"

struct usp_pprof_column {
    size_t index;    /* among a sample's values */
    usp_id type;     /* in the profile */
    uint64_t scale;  /* how many of the type's unit make one of the file's */
    uint64_t period; /* in the file's unit, if the number of samples follows from it; else 0 */
    bool is_periodic;
};

struct usp_pprof_columns {
    struct usp_pprof_column *events; /* stb_ds array, with the default first */
    size_t value_count;
    ptrdiff_t counts; /* the index of the value that is a number of samples; or -1 */
};

struct usp_pprof_columns usp_pprof_columns_read(struct usp_pprof_tables *tables,
                                                struct usp_bytes file);
