#include "base/map.h"

uint64_t *usp_map_find(const struct usp_map *map, uint64_t key)
{
    struct usp_intern_key wanted = {map->entries, sizeof *map->entries, &key, sizeof key};
    uint32_t index = usp_intern_look_up(&map->set, usp_hash_bytes(&key, sizeof key),
                                        usp_intern_key_matches, &wanted);
    return index == USP_NOT_INTERNED ? NULL : &map->entries[index].value;
}

bool usp_map_put(struct usp_map *map, uint64_t key, uint64_t value)
{
    struct usp_map_entry entry = {key, value};
    uint32_t index = USP_TRY_INTERN(&map->set, map->entries, entry, sizeof key);
    if (index == USP_NOT_INTERNED)
        return false;
    map->entries[index].value = value;
    return true;
}

void usp_map_deinit(struct usp_map *map)
{
    arrfree(map->entries);
    usp_intern_deinit(&map->set);
}
