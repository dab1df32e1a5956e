#include "symbol/dwarf/unit_map.h"

#include "symbol/dwarf/ranges.h"

/* One unit's part of .debug_aranges (DWARF 5, section 6.1.2). */
static void map_listed_unit(struct usp_dwarf_unit_map *map, struct usp_bytes bytes)
{
    struct usp_cursor whole = usp_cursor_over(bytes);
    uint8_t offset_size;
    struct usp_cursor cursor = usp_dwarf_split_table(&whole, &offset_size);
    uint16_t version = usp_read_u16(&cursor);
    struct usp_dwarf_unit_slot slot = {.offset = usp_read_unsigned(&cursor, offset_size)};
    uint8_t size = usp_read_u8(&cursor);
    uint8_t selector_size = usp_read_u8(&cursor);
    if (version != 2 || (size != 4 && size != 8) || selector_size || !USP_TRY_PUT(map->slots, slot))
        return;
    usp_skip(&cursor, -usp_cursor_offset(&cursor) % (2 * (size_t)size));
    /* Two zeros should end the list, but a linker also writes them for a discarded function. */
    while (usp_cursor_left(&cursor)) {
        struct usp_range range = {.start = usp_dwarf_read(&cursor, size)};
        range.end = range.start + usp_dwarf_read(&cursor, size);
        if (usp_dwarf_is_live(map->file->dwarf, range))
            usp_range_map_add(&map->ranges, range, arrlenu(map->slots) - 1);
    }
}

/* Only a short cut: clang writes no .debug_aranges, so it may list some of the units or none. */
static void map_listed_units(struct usp_dwarf_unit_map *map)
{
    uint64_t size;
    for (uint64_t at = 0; (size = usp_dwarf_table_size(map->file, USP_DEBUG_ARANGES, at));
         at += size)
        map_listed_unit(map, usp_dwarf_fetch(map->file, USP_DEBUG_ARANGES, at, size));
}

static void map_other_units(struct usp_dwarf_unit_map *map)
{
    struct usp_map listed = {0};
    USP_EACH (entry, map->ranges.entries)
        if (!map->slots || !usp_map_put(&listed, map->slots[entry->value].offset, true))
            break;
    struct usp_dwarf_unit_slot slot;
    for (size_t i = 0; usp_dwarf_unit_start(map->file, i, &slot.offset); i++) {
        struct usp_dwarf_entry root;
        slot.unit =
            usp_map_find(&listed, slot.offset) ? NULL : usp_dwarf_unit_at(map->file, slot.offset);
        if (slot.unit && slot.unit->has_code && usp_dwarf_read_root(slot.unit, &root) &&
            USP_TRY_PUT(map->slots, slot))
            usp_dwarf_add_ranges(slot.unit, &root, arrlenu(map->slots) - 1, &map->ranges);
    }
    usp_map_deinit(&listed);
}

/* Each unit that had a copy of an inline function may claim it. The linker kept the first one's. */
static struct usp_dwarf_unit_slot *first_at(const struct usp_dwarf_unit_map *map, uint64_t address)
{
    struct usp_dwarf_unit_slot *first = NULL;
    USP_EACH_RANGE_AT (entry, &map->ranges, address)
        if (!first || map->slots[entry->value].offset < first->offset)
            first = &map->slots[entry->value];
    return first;
}

struct usp_dwarf_unit *usp_dwarf_unit_map_find(struct usp_dwarf_unit_map *map, uint64_t address)
{
    struct usp_dwarf_unit_slot *slot;
    while (!(slot = first_at(map, address)) && map->progress != USP_ALL_UNITS_MAPPED) {
        if (map->progress++ == USP_NO_UNITS_MAPPED)
            map_listed_units(map);
        else
            map_other_units(map);
        usp_range_map_finish(&map->ranges);
    }
    if (slot && !slot->unit)
        slot->unit = usp_dwarf_unit_at(map->file, slot->offset);
    return slot ? slot->unit : NULL;
}

void usp_dwarf_unit_map_deinit(struct usp_dwarf_unit_map *map)
{
    usp_range_map_deinit(&map->ranges);
    arrfree(map->slots);
}
