#include "symbol/range_map.h"

#include "base/alloc.h"
#include "base/search.h"

enum {
    /* A lookup passes every range that is open, so the outer ones past so many are cut off. */
    MOST_NESTING = 1 << 16,
    PROBES = 7,
};

bool usp_range_map_add(struct usp_range_map *map, struct usp_range range, uint32_t value)
{
    return range.start < range.end &&
           USP_TRY_PUT(map->entries, (struct usp_range_entry){.range = range, .value = value});
}

void usp_range_map_finish(struct usp_range_map *map)
{
    struct usp_range_entry *entries = map->entries;
    map->count = USP_SORT_BY_START(entries) ? arrlenu(entries) : 0;
    size_t depth = 0;
    for (uint32_t i = 0; i < map->count; i++) {
        uint32_t outer = i;
        for (; outer && entries[outer - 1].range.end <= entries[i].range.start; depth--)
            outer = entries[outer - 1].outer;
        if (depth == MOST_NESTING)
            depth = outer = 0;
        entries[i].outer = outer;
        depth++;
    }
}

void usp_range_map_deinit(struct usp_range_map *map)
{
    arrfree(map->entries);
    map->count = 0;
}

struct usp_range_map usp_range_map_settle(struct usp_range_map *map, struct usp_arena *arena)
{
    usp_range_map_finish(map);
    struct usp_range_map copy = {0};
    if (map->count)
        copy.entries = usp_arena_copy(arena, map->entries, map->count * sizeof *map->entries);
    copy.count = copy.entries ? map->count : 0;
    usp_range_map_deinit(map);
    return copy;
}

/* `place` is an index plus one. */
static const struct usp_range_entry *find_from(const struct usp_range_map *map, size_t place,
                                               uint64_t address)
{
    while (place && address >= map->entries[place - 1].range.end)
        place = map->entries[place - 1].outer;
    return place ? &map->entries[place - 1] : NULL;
}

const struct usp_range_entry *usp_range_map_find(const struct usp_range_map *map, uint64_t address)
{
    if (!map->count || address < map->entries->range.start)
        return NULL;
    /* Seven probes at a time miss the cache side by side, where a binary search would wait. */
    const struct usp_range_entry *low = map->entries;
    size_t count = map->count;
    while (count > PROBES) {
        size_t step = count / (PROBES + 1);
        size_t passed = 0;
#pragma GCC unroll 8
        for (size_t i = 1; i <= PROBES; i++)
            passed += low[i * step].range.start <= address;
        low += passed * step;
        count = passed == PROBES ? count - PROBES * step : step;
    }
    size_t place = (size_t)(low - map->entries);
    for (size_t i = 0; i < count; i++)
        place += low[i].range.start <= address;
    return find_from(map, place, address);
}

const struct usp_range_entry *usp_range_map_find_next(const struct usp_range_map *map,
                                                      const struct usp_range_entry *entry,
                                                      uint64_t address)
{
    return find_from(map, entry->outer, address);
}

const struct usp_range_entry *usp_range_map_find_first(const struct usp_range_map *map,
                                                       uint64_t address)
{
    const struct usp_range_entry *first = NULL;
    USP_EACH_RANGE_AT (entry, map, address) {
        if (first && entry->range.start != first->range.start)
            break;
        first = entry;
    }
    return first;
}

bool usp_range_map_is_contested(const struct usp_range_map *map, uint64_t address)
{
    const struct usp_range_entry *entry = usp_range_map_find(map, address);
    return entry && usp_range_map_find_next(map, entry, address);
}
