/* Finds the innermost of some address ranges that may nest or overlap. A zeroed map is empty. */
#pragma once

#include "base/arena.h"

struct usp_range_entry {
    struct usp_range range;
    uint32_t value;
    uint32_t outer; /* the earlier entry that is still open where this one starts, plus one */
};

struct usp_range_map {
    struct usp_range_entry *entries; /* stb_ds array, unless the map is settled */
    size_t count;                    /* of those that can be found */
};

/* Returns false if the range is empty, or memory ran out. */
bool usp_range_map_add(struct usp_range_map *map, struct usp_range range, uint32_t value);
/* Call after adding and before finding. */
void usp_range_map_finish(struct usp_range_map *map);
void usp_range_map_deinit(struct usp_range_map *map);
/* Finishes `map` and frees it. The result is a copy in `arena`, which needs no deinit. */
struct usp_range_map usp_range_map_settle(struct usp_range_map *map, struct usp_arena *arena);

/* Of the ranges that hold `address`, the one that starts last, then was added last. Or NULL. */
const struct usp_range_entry *usp_range_map_find(const struct usp_range_map *map, uint64_t address);
/* The same, but of those that start last, the one that was added first. */
const struct usp_range_entry *usp_range_map_find_first(const struct usp_range_map *map,
                                                       uint64_t address);
/* The next after `entry`, in the order of usp_range_map_find. */
const struct usp_range_entry *usp_range_map_find_next(const struct usp_range_map *map,
                                                      const struct usp_range_entry *entry,
                                                      uint64_t address);

/* Whether more than one range holds `address`. */
bool usp_range_map_is_contested(const struct usp_range_map *map, uint64_t address);

/* NOLINTBEGIN(bugprone-macro-parentheses): `entry` is being declared */
#define USP_EACH_RANGE_AT(entry, map, address)                                                     \
    for (const struct usp_range_entry *entry = usp_range_map_find(map, address); entry;            \
         entry = usp_range_map_find_next(map, entry, address))
/* NOLINTEND(bugprone-macro-parentheses) */
