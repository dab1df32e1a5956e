/*
 * Where `record` puts its chunks. They reach a recording as they come, so that they outlive a
 * recorder that is killed. A report can only be written at the end, so until then it has a spare
 * recording beside it.
 */
#pragma once

#include "os/output.h"
#include "profile/kernel_addresses.h"
#include "record/writer.h"

struct usp_file_sink_options {
    /* Writes the report. It is NULL if the output is the recording itself. */
    void (*write_report)(struct usp_profile *profile, FILE *out);
    bool report_needs_samples; /* and not only their counts */
    bool hides_kernel_addresses;
};

struct usp_file_sink {
    struct usp_sink sink;
    struct usp_output *output;
    struct usp_file_sink_options options;
    struct usp_profile *whole; /* for the report */
    FILE *recording;           /* NULL if a report has no spare */
    char *spare_path;
    struct usp_kernel_serials serials;
    bool has_chunk;       /* a whole one */
    size_t unnamed_count; /* of the chunks in the recording whose names are still to come */
};

/* Returns 0, or the errno of a write. Either way it must be closed. */
int usp_file_sink_open(struct usp_file_sink *file, struct usp_output *output,
                       struct usp_file_sink_options options);
/* Removes the spare, unless the report was lost; then it says where the samples are. */
void usp_file_sink_close(struct usp_file_sink *file, bool is_written);
