/* Finds the files of one build by its id, when the file that ran is gone or on another machine. */
#pragma once

#include "symbol/symbolizer.h"

/* Set the first four, and zero the rest. */
struct usp_build_files {
    struct usp_build_id id;
    uint64_t code_layout;    /* as in object/code_layout.h; 0 if unknown */
    uint64_t function_order; /* as in object/function_order.h; likewise */
    const char *path;        /* where it ran, or NULL; the caller keeps it */

    /* The most informative of each kind so far. Either may be NULL. */
    struct usp_object *binary;
    struct usp_object *debug_file; /* which has no code */
    char *refused;                 /* the path of the first that was of another build, or NULL */
};

/* Takes over `file`, which may be NULL, and keeps it if it is of this build and adds something. */
void usp_build_files_offer(struct usp_build_files *files, struct usp_object *file);
/* Tries the usual places under `root`, which is "" for this machine's own. */
void usp_build_files_search(struct usp_build_files *files, const char *root);
/* Waits for debuginfod if there is no file yet. A binary's symbolizer asks it for the rest. */
void usp_build_files_download(struct usp_build_files *files);

/* The address of the code at an offset in the binary. There must be a file. */
bool usp_build_files_address_of(const struct usp_build_files *files, uint64_t offset,
                                uint64_t *address);
/*
 * A symbolizer for the files, which must outlive it; or NULL if there are none. The path and the
 * debug file in the options are ignored.
 */
struct usp_symbolizer *usp_build_files_symbolizer(struct usp_build_files *files,
                                                  struct usp_symbolizer_options options);
void usp_build_files_deinit(struct usp_build_files *files);
