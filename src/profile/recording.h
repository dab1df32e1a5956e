/* Reads and writes .usp files: a header, then compressed chunks. See docs/recording-format.md. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#include <stdio.h>

/* How much of an input could be read. The numbers are the program's exit statuses. */
enum usp_outcome {
    USP_WHOLE,
    USP_PARTIAL,
    USP_NOTHING
};

/* Write errors are left in the stream, as stdio does. */
void usp_recording_begin(FILE *out);
void usp_recording_append(const struct usp_profile *chunk, FILE *out);
/* Appends only the names of a chunk whose samples were appended before it was named. */
void usp_recording_append_names(const struct usp_profile *chunk, FILE *out);
void usp_recording_end(FILE *out);

bool usp_is_recording(struct usp_bytes start);

/*
 * Adds all undamaged chunks to `profile`. Unless the result is USP_WHOLE, `error` says why, without
 * naming the file.
 */
enum usp_outcome usp_recording_read(struct usp_bytes file, struct usp_profile *profile,
                                    struct usp_error *error);
