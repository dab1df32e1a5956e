/* Tells which unit describes an address. */
#pragma once

#include "symbol/dwarf/unit.h"

struct usp_dwarf_unit_slot {
    uint64_t offset;
    struct usp_dwarf_unit *unit; /* once it is hit */
};

/* Set `file`, and zero the rest. */
struct usp_dwarf_unit_map {
    struct usp_dwarf_file *file;
    enum {
        USP_NO_UNITS_MAPPED,
        USP_LISTED_UNITS_MAPPED,
        USP_ALL_UNITS_MAPPED
    } progress;
    struct usp_range_map ranges;       /* the values index `slots` */
    struct usp_dwarf_unit_slot *slots; /* stb_ds array */
};

/* NULL if there is none. */
struct usp_dwarf_unit *usp_dwarf_unit_map_find(struct usp_dwarf_unit_map *map, uint64_t address);
void usp_dwarf_unit_map_deinit(struct usp_dwarf_unit_map *map);
