#include "symbol/range_map.h"

#include "base/alloc.h"
#include "base/search.h"

enum {
    MOST_NESTING = 1 << 16
};

void usp_range_map_add(struct usp_range_map *map, struct usp_range range, uint32_t value)
{
    if (range.start < range.end)
        arrput(map->entries, ((struct usp_range_entry){.range = range, .value = value}));
}

void usp_range_map_finish(struct usp_range_map *map)
{
    struct usp_range_entry *entries = map->entries;
    USP_SORT_BY_START(entries);
    for (uint32_t i = 0; i < arrlenu(entries); i++) {
        uint32_t outer = i;
        while (outer && entries[outer - 1].range.end <= entries[i].range.start)
            outer = entries[outer - 1].outer;
        entries[i].outer = outer;
    }
}

void usp_range_map_deinit(struct usp_range_map *map)
{
    arrfree(map->entries);
}

const struct usp_range_entry *usp_range_map_find(const struct usp_range_map *map, uint64_t address)
{
    const struct usp_range_entry *entry = USP_FLOOR(map->entries, address);
    for (unsigned depth = 0; entry && depth < MOST_NESTING; depth++) {
        if (address < entry->range.end)
            return entry;
        entry = entry->outer ? &map->entries[entry->outer - 1] : NULL;
    }
    return NULL;
}
