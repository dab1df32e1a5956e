/* A hash map from one number to another. Unlike stb_ds's it can fail. A zeroed map is ready. */
#pragma once

#include "base/intern.h"

struct usp_map_entry {
    uint64_t key;
    uint64_t value;
};

struct usp_map {
    struct usp_map_entry *entries; /* stb_ds array, in the order in which they were added */
    struct usp_intern_set set;
};

/* The key's value, which stays in its place until the next put; or NULL. */
uint64_t *usp_map_find(const struct usp_map *map, uint64_t key);
/* Adds or replaces. Returns false, and changes nothing, if memory ran out. */
USP_MUST_CHECK bool usp_map_put(struct usp_map *map, uint64_t key, uint64_t value);
void usp_map_deinit(struct usp_map *map);
