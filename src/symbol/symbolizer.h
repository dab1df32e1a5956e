/*
 * Turns an address in one object into function names, source lines and inlined calls. After a
 * failure (base/failure.h) a symbolizer may lack anything, and can only be destroyed.
 */
#pragma once

#include "symbol/debuginfod.h"
#include "symbol/symbol.h"

struct usp_symbolizer_options {
    const char *root; /* where the target's files are: "" or a sysroot */
    const char *path; /* the object's path inside that root */
    bool lines;       /* also read DWARF, for files, lines and inlined calls */
    enum usp_download_policy downloads;
    /* One that the caller has found, and keeps for as long as the object; or NULL to look. */
    const struct usp_object *debug_file;
};

/* Cheap: tables are read when first needed. `object` must outlive the symbolizer. */
struct usp_symbolizer *usp_symbolizer_create(const struct usp_object *object,
                                             const struct usp_symbolizer_options *options);
void usp_symbolizer_destroy(struct usp_symbolizer *symbolizer);
/* For one that lives long: now and then this drops the DWARF units that have piled up. */
void usp_symbolizer_shed(struct usp_symbolizer *symbolizer);

/* Takes in the files that have arrived since. Returns whether there were any. */
bool usp_symbolizer_update(struct usp_symbolizer *symbolizer, struct usp_download_status *status);

/* Roughly the bytes that it holds, besides the objects that it was given. */
size_t usp_symbolizer_memory(const struct usp_symbolizer *symbolizer);

/* What has kept it from some names so far, or NULL. */
const char *usp_symbolizer_problem(const struct usp_symbolizer *symbolizer);

/*
 * Names the instruction at `address`, one of the file's own. Fills `symbols` from the innermost
 * inlined call outwards, so the last is the function that has the frame, and returns their number:
 * 0 if nothing is known. An address outside every symbol never gets a neighbour's name.
 * The strings hold until the next call.
 */
size_t usp_symbolize(struct usp_symbolizer *symbolizer, uint64_t address,
                     struct usp_symbol symbols[USP_MAX_INLINED]);

/* Finds the MD5 that the source file at `path` had when the code at `address` was compiled. */
bool usp_symbolizer_checksum(struct usp_symbolizer *symbolizer, uint64_t address, const char *path,
                             struct usp_md5 *md5);

/* The addresses of the symbol that holds `address`, or none. Go's functions may have no symbols. */
struct usp_range usp_symbolizer_extent(struct usp_symbolizer *symbolizer, uint64_t address);
