/* Opens an object's DWARF with libdw, whatever its compression, along with its dwz file. */
#pragma once

#include "symbol/debuginfod.h"

#include <elfutils/libdw.h>

struct usp_dwarf_file {
    Dwarf *dwarf;

    /* The expanded copy of the sections, if they needed one. */
    Elf *elf;
    void *image;
    size_t image_size;

    /* What dwz moved out of several files to be shared. */
    struct usp_dwarf_file *shared;
    struct usp_object *shared_object;

    /* For split units. */
    const struct usp_object *object;
    const char *root;
    struct usp_dwarf_file *copy; /* made when first needed, if this one has no image */
};

/*
 * NULL if there is no usable DWARF. `object` and `root`, its target's, outlive the file.
 * `downloads` is as for usp_debuginfod_open.
 */
struct usp_dwarf_file *usp_dwarf_file_open(const struct usp_object *object, const char *root,
                                           struct usp_downloads *downloads);
void usp_dwarf_file_destroy(struct usp_dwarf_file *file);

/* The entry that holds a unit's functions: that in its .dwo file if it is split, else its own. */
Dwarf_Die usp_dwarf_full_unit(struct usp_dwarf_file *file, Dwarf_Die *unit);

/* The value of one of the entry's own attributes, or NULL. */
const char *usp_dwarf_string(Dwarf_Die *die, unsigned attribute_name);
