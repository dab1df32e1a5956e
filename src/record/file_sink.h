/*
 * The sink for `unspool record`. Chunks are appended to the recording as they arrive, so they
 * survive if the recorder is killed. A report can only be written at the end, so until then the
 * chunks go to a backup recording beside the report.
 */
#pragma once

#include "os/output.h"
#include "profile/kernel_addresses.h"
#include "record/writer.h"

struct usp_file_sink_options {
    /*
     * Writes the report; or says why there is none, and returns false. It is NULL if the output is
     * the recording itself.
     */
    bool (*write_report)(const void *context, struct usp_profile *profile, FILE *out);
    const void *context;
    /* It may return false, so even a report that goes to no file needs a backup. */
    bool report_may_fail;
    bool report_needs_samples; /* false if a count for each stack is enough */
    bool hides_kernel_addresses;
};

struct usp_file_sink {
    struct usp_sink sink;
    struct usp_output *output;
    struct usp_file_sink_options options;
    struct usp_profile *whole; /* all chunks merged, for the report; else NULL */
    FILE *recording;           /* the output, or a report's backup; may be NULL */
    char *backup_path;
    struct usp_kernel_serials serials;
    bool has_no_report;   /* write_report returned false */
    bool has_chunk;       /* at least one chunk was written in full */
    size_t unnamed_count; /* chunks in the recording whose names are still to come */
};

/* Returns 0, or the errno of a failed write. The sink must be closed in either case. */
int usp_file_sink_open(struct usp_file_sink *file, struct usp_output *output,
                       struct usp_file_sink_options options);
/* Removes the backup. If the report was not written, keeps the backup and logs its path. */
void usp_file_sink_close(struct usp_file_sink *file, bool is_written);
