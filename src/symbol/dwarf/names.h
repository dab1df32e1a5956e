/* The names of the functions that entries describe. */
#pragma once

#include "symbol/dwarf/unit.h"

/* What an entry says of its function, itself or through the entries that it refers to. */
struct usp_dwarf_identity {
    const char *name;         /* or NULL */
    const char *linkage_name; /* or NULL */
    enum usp_language language;
    struct usp_dwarf_place declaration; /* the entry that stands in its namespace or class */
    /* Where its source starts. The file's number is one of that unit's, which may be NULL. */
    struct usp_dwarf_unit *file_unit;
    uint64_t file;
    uint64_t line;
};

struct usp_dwarf_identity usp_dwarf_identify(struct usp_dwarf_place function);

/*
 * The demangled or qualified name of a function, or NULL. It lasts as the DWARF does. `known` keeps
 * the names that have been made. `language` is for an entry whose unit states none.
 */
const char *usp_dwarf_function_name(struct usp_map *known, struct usp_dwarf_place function,
                                    enum usp_language language);
