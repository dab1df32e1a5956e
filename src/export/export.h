/* The output formats. To add one, write its function and list it in export.c. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* Write errors are left in the stream. A writer may add strings to the profile, and sort samples.
 */
typedef void usp_writer(struct usp_profile *profile, FILE *out);

struct usp_export {
    const char *name;
    const char *endings[3]; /* of file names that ask for it */
    bool needs_samples;     /* each one, and not just how many each stack has */
    usp_writer *write;
};

usp_writer usp_write_text, usp_write_folded, usp_write_jsonl;

/* Each returns NULL if there is none. */
const struct usp_export *usp_export_named(const char *name);
const struct usp_export *usp_export_for_path(const char *path);
