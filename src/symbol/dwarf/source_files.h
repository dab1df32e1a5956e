/* The source files that the header of a line table lists (DWARF 5, section 6.2.4). */
#pragma once

#include "symbol/dwarf/unit.h"
#include "symbol/symbol.h"

/* The list of directories, or of files. An item is read again when it is needed. */
struct usp_dwarf_path_list {
    struct usp_bytes columns; /* pairs of a content type and a form */
    uint32_t *items;          /* their offsets in the header */
    uint32_t count;
};

/* A zeroed one lists none. */
struct usp_dwarf_source_files {
    const struct usp_dwarf_unit *unit;
    const char *folder; /* where the compiler ran, or NULL */
    struct usp_dwarf_format format;
    struct usp_bytes header;
    struct usp_dwarf_path_list directories;
    struct usp_dwarf_path_list files;
    const char **paths; /* of the files that have been asked for */
};

/* Reads the two lists, which are all of `files->header`. The fields up to that must be set. */
void usp_dwarf_source_files_read(struct usp_dwarf_source_files *files);

/* The path of the file with that number, or NULL. It lasts as the DWARF does. */
const char *usp_dwarf_source_path(struct usp_dwarf_source_files *files, uint64_t number);
/* Finds the checksum that is given for the file at `path`. */
bool usp_dwarf_source_checksum(struct usp_dwarf_source_files *files, const char *path,
                               struct usp_md5 *md5);
