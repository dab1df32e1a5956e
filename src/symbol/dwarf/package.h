/* A .dwp package holds many .dwo files' sections, joined, and an index (DWARF 5, section 7.3.5). */
#pragma once

#include "symbol/dwarf/file.h"

/* Adds a file made of the parts that belong to the split unit with this id. NULL if it has none. */
struct usp_dwarf_file *usp_dwarf_package_find(struct usp_dwarf_file *package, uint64_t id);
