#include "symbol/dwarf/ranges.h"

#include "symbol/dwarf/constants.h"

enum {
    LONGEST_ITEM = 1 + 2 * USP_LEB128_MAX_BYTES,
    /* A list does not say where it ends, so it is fetched as it is read. */
    FETCHED_AT_ONCE = 256,
};

struct list {
    const struct usp_dwarf_unit *unit;
    struct usp_cursor cursor;
    uint64_t base;
};

/* Offsets from the tombstone of a discarded function could reach live code. */
static void set_base(struct list *list, uint64_t base)
{
    list->base = base > 1 ? base : UINT64_MAX;
}

static struct usp_range from_base(const struct list *list, uint64_t start, uint64_t end)
{
    return end <= UINT64_MAX - list->base && start < end
               ? (struct usp_range){list->base + start, list->base + end}
               : (struct usp_range){0};
}

static uint64_t read_indexed_address(struct list *list)
{
    struct usp_dwarf_value index = {USP_DWARF_ADDRESS_INDEX, usp_read_uleb(&list->cursor)};
    return usp_dwarf_address(list->unit, index);
}

/* Each of these two reads an item, which may give no range. They return false at the list's end. */
static bool read_item_of_version_5(struct list *list, struct usp_range *range)
{
    struct usp_cursor *cursor = &list->cursor;
    uint8_t size = list->unit->format.address_size;
    uint8_t kind = usp_read_u8(cursor);
    switch (kind) {
    case DW_RLE_base_addressx:
        set_base(list, read_indexed_address(list));
        return true;
    case DW_RLE_base_address:
        set_base(list, usp_dwarf_read(cursor, size));
        return true;
    case DW_RLE_startx_endx:
    case DW_RLE_startx_length:
        range->start = read_indexed_address(list);
        range->end = kind == DW_RLE_startx_endx ? read_indexed_address(list)
                                                : range->start + usp_read_uleb(cursor);
        return true;
    case DW_RLE_start_end:
    case DW_RLE_start_length:
        range->start = usp_dwarf_read(cursor, size);
        range->end = kind == DW_RLE_start_end ? usp_dwarf_read(cursor, size)
                                              : range->start + usp_read_uleb(cursor);
        return true;
    case DW_RLE_offset_pair:
        range->start = usp_read_uleb(cursor);
        *range = from_base(list, range->start, usp_read_uleb(cursor));
        return true;
    default:
        return false;
    }
}

static bool read_item_of_version_4(struct list *list, struct usp_range *range)
{
    uint8_t size = list->unit->format.address_size;
    uint64_t start = usp_dwarf_read(&list->cursor, size);
    uint64_t end = usp_dwarf_read(&list->cursor, size);
    if (start == (size == 8 ? UINT64_MAX : UINT32_MAX))
        set_base(list, end);
    else
        *range = from_base(list, start, end);
    return start || end;
}

static uint64_t list_offset(const struct usp_dwarf_unit *unit, struct usp_dwarf_value value)
{
    if (value.class == USP_DWARF_CONSTANT)
        return value.number + (unit->format.version < 5 ? unit->range_lists_base : 0);
    uint8_t size = unit->format.offset_size;
    struct usp_cursor cursor = usp_cursor_over(usp_dwarf_fetch(
        unit->file, USP_DEBUG_RNGLISTS, unit->range_lists_base + value.number * size, size));
    uint64_t offset = unit->range_lists_base + usp_dwarf_read(&cursor, size);
    return cursor.failed || value.class != USP_DWARF_RANGES_INDEX ? UINT64_MAX : offset;
}

static bool add_if_live(const struct usp_dwarf *dwarf, struct usp_range range, uint32_t value,
                        struct usp_range_map *map)
{
    return usp_dwarf_is_live(dwarf, range) && usp_range_map_add(map, range, value);
}

static bool add_list(const struct usp_dwarf_unit *unit, uint64_t offset, uint32_t value,
                     struct usp_range_map *map)
{
    bool is_version_5 = unit->format.version >= 5;
    struct usp_dwarf_file *file = is_version_5 ? unit->file : unit->skeleton->file;
    struct list list = {.unit = unit, .base = unit->skeleton->base_address};
    bool has_any = false;
    for (bool has_more = true; has_more; offset += usp_cursor_offset(&list.cursor)) {
        list.cursor = usp_cursor_over(usp_dwarf_fetch(
            file, is_version_5 ? USP_DEBUG_RNGLISTS : USP_DEBUG_RANGES, offset, FETCHED_AT_ONCE));
        do {
            struct usp_range range = {0};
            has_more = (is_version_5 ? read_item_of_version_5(&list, &range)
                                     : read_item_of_version_4(&list, &range)) &&
                       !list.cursor.failed;
            has_any |= has_more && add_if_live(file->dwarf, range, value, map);
        } while (has_more && usp_cursor_offset(&list.cursor) < FETCHED_AT_ONCE - LONGEST_ITEM);
        has_more &= usp_dwarf_spend(file->dwarf, usp_cursor_offset(&list.cursor));
    }
    return has_any;
}

bool usp_dwarf_add_ranges(const struct usp_dwarf_unit *unit, const struct usp_dwarf_entry *entry,
                          uint32_t value, struct usp_range_map *map)
{
    struct usp_dwarf_value list = usp_dwarf_value(entry, USP_AT_RANGES);
    if (list.class)
        return add_list(unit, list_offset(unit, list), value, map);
    struct usp_range range = {usp_dwarf_address(unit, usp_dwarf_value(entry, USP_AT_LOW_PC)), 0};
    struct usp_dwarf_value high = usp_dwarf_value(entry, USP_AT_HIGH_PC);
    range.end = high.class == USP_DWARF_CONSTANT ? range.start + high.number
                                                 : usp_dwarf_address(unit, high);
    return add_if_live(unit->file->dwarf, range, value, map);
}
