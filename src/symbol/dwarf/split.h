/* Finds the entries that -gsplit-dwarf has left in .dwo files, or in a .dwp package of them. */
#pragma once

#include "base/file.h"
#include "symbol/dwarf/unit.h"

enum {
    USP_MOST_PACKAGES = 4
};

struct usp_dwarf_splits {
    /* The caller sets these two, whose strings it keeps, and zeroes the rest. */
    struct usp_rooted_path program;
    struct usp_rooted_path debug_file; /* that has the skeletons, which may be the program */

    bool has_looked_for_packages;
    struct usp_dwarf_file *packages[USP_MOST_PACKAGES];
    struct usp_dwarf_file *last_dwo; /* link-time optimisation puts several units in one */
    size_t dwo_count;
    const char *missing; /* the name of the first .dwo that was not found, or NULL */
};

/* The unit that has the entries of `unit`: the split one if there is one, and else itself. */
struct usp_dwarf_unit *usp_dwarf_full_unit(struct usp_dwarf_splits *splits,
                                           struct usp_dwarf_unit *unit);
