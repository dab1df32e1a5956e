/* The addresses of an entry: one range, or a list (DWARF 5, section 2.17). */
#pragma once

#include "symbol/dwarf/unit.h"

/* Adds those that hold live code to `map`, with `value`. Returns whether there were any. */
bool usp_dwarf_add_ranges(const struct usp_dwarf_unit *unit, const struct usp_dwarf_entry *entry,
                          uint32_t value, struct usp_range_map *map);
