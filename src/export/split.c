#include "export/split.h"

#include <string.h>

struct usp_range usp_half_of(size_t count, unsigned which)
{
    return which ? (struct usp_range){count / 2, count} : (struct usp_range){0, count / 2};
}

void usp_halve_time(uint64_t *start_ns, uint64_t *duration_ns, unsigned which)
{
    uint64_t first_ns = *duration_ns / 2;
    *start_ns += which ? first_ns : 0;
    *duration_ns = which ? *duration_ns - first_ns : first_ns;
}

struct usp_subset usp_subset_of(struct usp_arena *arena, void **items, size_t count,
                                bool *is_damaged)
{
    struct usp_subset subset = {.items = items, .item_count = count, .is_damaged = is_damaged};
    subset.places = usp_arena_alloc(arena, (count + 1) * sizeof *subset.places);
    subset.kept = usp_arena_alloc(arena, (count + 1) * sizeof *subset.kept);
    memset(subset.places, 0, count * sizeof *subset.places);
    return subset;
}

size_t usp_subset_keep(struct usp_subset *subset, uint64_t index)
{
    if (index >= subset->item_count) {
        *subset->is_damaged = true;
        return 0;
    }
    if (!subset->places[index]) {
        subset->kept[subset->count++] = subset->items[index];
        subset->places[index] = subset->count;
    }
    return subset->places[index] - 1;
}
