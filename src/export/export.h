/* The output formats. To add one, write its function and list it in export.c. */
#pragma once

#include "profile/profile.h"
#include "symbol/search_path.h"

#include <stdio.h>

/* Write errors are left in the stream. A writer may add strings and notes, and sort samples. */
typedef void usp_format_writer(struct usp_profile *profile, FILE *out);

enum usp_sample_use {
    USP_COUNTS_SAMPLES, /* a count for each stack is enough */
    USP_USES_SAMPLES,   /* uses individual samples if the source has them */
    USP_LISTS_SAMPLES,
};

/* Where a format may hold kernel addresses. */
enum usp_address_use {
    USP_HIDES_ADDRESSES,  /* nowhere, because the format is made to be shared */
    USP_STORES_ADDRESSES, /* in a private file */
    USP_PRINTS_ADDRESSES, /* also in a terminal or a pipe */
};

struct usp_export {
    const char *name;
    const char *endings[4]; /* file name endings that select it */
    enum usp_sample_use samples;
    usp_format_writer *write;
    enum usp_address_use kernel_addresses;
};

usp_format_writer usp_write_text, usp_write_folded, usp_write_jsonl;
usp_format_writer usp_write_pprof, usp_write_otlp, usp_write_firefox, usp_write_svg;
/* As usp_write_folded, but sums periods instead of samples or microseconds. */
usp_format_writer usp_write_folded_periods;
/* Writes each sample's whole stack, as a debugger lists a thread's. */
usp_format_writer usp_write_backtraces;

/* The HTML page, with excerpts of the source files that are where the profile says. */
usp_format_writer usp_write_html;
/* The same, with another place to look for source files; or with NULL, without source. */
void usp_write_page(struct usp_profile *profile, const struct usp_search_path *source_search,
                    FILE *out);

/* For writers that show shares beside counts: adds a note if the two disagree. */
void usp_note_weighted_shares(struct usp_profile *profile);

/* What comes before the item at `index` in a list such as "a, b or c". */
static inline const char *usp_list_separator(size_t index, size_t count)
{
    return !index ? "" : index + 1 < count ? ", " : " or ";
}

/* Each returns NULL if no format matches. */
const struct usp_export *usp_export_named(const char *name);
const struct usp_export *usp_export_for_path(const char *path);
/* Returns the formats' names, as a list for the user. From malloc. */
char *usp_export_names(void);
/* Returns each format's usual file name ending, as a list for the user. From malloc. */
char *usp_export_endings(void);
