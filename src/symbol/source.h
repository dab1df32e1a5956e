/*
 * Finds and reads the source file of a frame, and tells whether it has changed since. Paths come
 * from a recording, which is untrusted: only regular text files that are named like source code of
 * the frame's language are read. export/frame_source.h asks this about a profile's lines.
 */
#pragma once

#include "symbol/binaries.h"

enum {
    USP_LARGEST_SOURCE = 16 << 20
};

enum usp_source_state {
    USP_SOURCE_MISSING,   /* not found, or refused */
    USP_SOURCE_UNKNOWN,   /* nothing tells whether this is the text that ran */
    USP_SOURCE_UNCHANGED, /* by its checksum, or else by its time */
    USP_SOURCE_CHANGED,
};

struct usp_source {
    enum usp_source_state state;
    const char *path; /* where it was found; or NULL. It may hold any bytes. */
    /*
     * What to tell the reader after the file's name, such as "has changed since the build: its
     * checksum differs". NULL if it is unchanged.
     */
    const char *remark;
    const char **lines; /* stb_ds array, as in source_text.h. Line 1 is at index 0. */
};

struct usp_source_query {
    const char *kind; /* the name of the frame's kind */
    const char *file;
    const char *function; /* gives a Java file's package */
    uint32_t line;        /* a file that is shorter has changed */
    /* For native code. */
    struct usp_binary_id binary;
    uint64_t address;
};

struct usp_sources *usp_sources_create(const struct usp_search_path *search);
void usp_sources_destroy(struct usp_sources *sources);
struct usp_binaries *usp_sources_binaries(struct usp_sources *sources);

/*
 * Never returns NULL. A file is read once for each binary, and the result lasts as long as
 * `sources`. A later query for a line past its end makes it USP_SOURCE_CHANGED.
 */
const struct usp_source *usp_source_find(struct usp_sources *sources,
                                         const struct usp_source_query *query);
