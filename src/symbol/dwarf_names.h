/* The names of the functions that DWARF entries describe. A zeroed set is ready. */
#pragma once

#include "base/arena.h"

#include <elfutils/libdw.h>

/* Both maps go by where an entry is in memory: offsets repeat across dwz and .dwo files. */
struct usp_dwarf_names {
    struct usp_dwarf_name *known;
    struct usp_dwarf_children *children;
    struct usp_arena text;
};

/* The qualified name of a function or an inlined call, or NULL. It lasts as `names` does. */
const char *usp_dwarf_function_name(struct usp_dwarf_names *names, Dwarf_Die *function);
void usp_dwarf_names_deinit(struct usp_dwarf_names *names);
