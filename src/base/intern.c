#include "base/intern.h"

bool usp_intern_grow(struct usp_intern_set *set)
{
    uint32_t capacity = set->capacity ? set->capacity * 2 : 64;
    struct usp_intern_slot *slots = usp_try_zalloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t old = 0; old < set->capacity; old++) {
        if (!set->slots[old].index_plus_one)
            continue;
        uint32_t at = set->slots[old].hash;
        while (slots[at & (capacity - 1)].index_plus_one)
            at++;
        slots[at & (capacity - 1)] = set->slots[old];
    }
    free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
    return true;
}

void usp_intern_deinit(struct usp_intern_set *set)
{
    free(set->slots);
    *set = (struct usp_intern_set){0};
}
