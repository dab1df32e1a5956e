/* The line table of one unit. */
#pragma once

#include "base/arena.h"
#include "symbol/symbol.h"

#include <elfutils/libdw.h>

struct usp_dwarf_lines {
    Dwarf_Die unit;
    const char *folder; /* where the compiler ran, or NULL */
    Dwarf_Files *files;
    size_t file_count;
    const char **paths; /* of the files that have been asked for */
    struct usp_arena text;
};

/* A unit without a readable table is one whose lookups find nothing. */
void usp_dwarf_lines_init(struct usp_dwarf_lines *lines, Dwarf_Die *unit);
void usp_dwarf_lines_deinit(struct usp_dwarf_lines *lines);

/* Each sets the file and line of `symbol`, where they are known. */
void usp_dwarf_lines_locate(struct usp_dwarf_lines *lines, uint64_t address,
                            struct usp_symbol *symbol);
void usp_dwarf_lines_locate_call(struct usp_dwarf_lines *lines, Dwarf_Die *inlined_call,
                                 struct usp_symbol *symbol);

/* Finds the checksum that the table gives for the file at `path`. */
bool usp_dwarf_lines_checksum(struct usp_dwarf_lines *lines, const char *path, struct usp_md5 *md5);
