/*
 * Where `record` puts its chunks. They reach a recording as they come, so that they outlive a
 * recorder that is killed. A report can only be written at the end, so until then it has a spare
 * recording beside it.
 */
#pragma once

#include "output.h"
#include "scribe.h"

#include "export/export.h"
#include "profile/kernel_addresses.h"

struct file_sink {
    struct sink sink;
    struct output *output;
    const struct usp_export *report; /* NULL if the output is the recording */
    struct usp_profile *whole;       /* for the report */
    FILE *recording;                 /* NULL if a report has no spare */
    char *spare_path;
    bool hides_kernel_addresses;
    struct usp_kernel_serials serials;
    bool has_chunk;       /* a whole one */
    size_t unnamed_count; /* of the chunks in the recording whose names are still to come */
};

/* Returns 0, or the errno of a write. Either way it must be closed. */
int file_sink_open(struct file_sink *file, struct output *output, const struct usp_export *format);
/* Removes the spare, unless the report was lost; then it says where the samples are. */
void file_sink_close(struct file_sink *file, bool is_written);
