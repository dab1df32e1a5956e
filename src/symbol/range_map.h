/* Finds the innermost of some address ranges that may nest or overlap. A zeroed map is empty. */
#pragma once

#include "base/common.h"

struct usp_range_entry {
    struct usp_range range;
    uint32_t value;
    uint32_t outer; /* the earlier entry that is still open where this one starts, plus one */
};

struct usp_range_map {
    struct usp_range_entry *entries;
};

void usp_range_map_add(struct usp_range_map *map, struct usp_range range, uint32_t value);
/* Call after adding and before finding. */
void usp_range_map_finish(struct usp_range_map *map);
void usp_range_map_deinit(struct usp_range_map *map);

/* Of the ranges that hold `address`, the one that starts last, then was added last. Or NULL. */
const struct usp_range_entry *usp_range_map_find(const struct usp_range_map *map, uint64_t address);
