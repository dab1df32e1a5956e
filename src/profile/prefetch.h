/*
 * Looking an item up in a large profile waits for memory twice: for the slot, and for the item.
 * Prefetching for many items at once lets those waits overlap. It changes no result.
 */
#pragma once

#include "base/intern.h"

/* How much of an item tells it from the others. */
#define USP_LOCATION_KEY_SIZE offsetof(struct usp_location, last_version)
#define USP_TRACE_KEY_SIZE USP_END_OF(struct usp_trace, is_unfinished)

struct usp_lookup {
    const struct usp_intern_set *set; /* NULL for nothing */
    const void *items;
    size_t item_size;
    uint32_t hash;
    const void *item; /* usp_prefetch sets it to the likely match, if there is one */
};

#define USP_LOOKUP(set, items, key, size)                                                          \
    ((struct usp_lookup){set, items, sizeof *(items), usp_hash_bytes(key, size), NULL})

/* These are macros so that this header needs no profile.h, whose own code includes it. */
#define usp_string_lookup(profile, text)                                                           \
    USP_LOOKUP(&(profile)->string_set, (profile)->strings, text, strlen(text))
#define usp_location_lookup(profile, ...)                                                          \
    USP_LOOKUP(&(profile)->location_set, (profile)->locations,                                     \
               ((struct usp_location[]){__VA_ARGS__}), USP_LOCATION_KEY_SIZE)
#define usp_frame_lookup(profile, ...)                                                             \
    USP_LOOKUP(&(profile)->frame_set, (profile)->frames,                                           \
               ((struct usp_profile_frame[]){__VA_ARGS__}), sizeof(struct usp_profile_frame))
#define usp_node_lookup(profile, ...)                                                              \
    USP_LOOKUP(&(profile)->node_set, (profile)->nodes, ((struct usp_node[]){__VA_ARGS__}),         \
               sizeof(struct usp_node))
#define usp_trace_lookup(profile, ...)                                                             \
    USP_LOOKUP(&(profile)->trace_set, (profile)->traces, ((struct usp_trace[]){__VA_ARGS__}),      \
               USP_TRACE_KEY_SIZE)

static inline const struct usp_intern_slot *usp_first_slot(const struct usp_lookup *lookup)
{
    const struct usp_intern_set *set = lookup->set;
    return set && set->slots ? &set->slots[lookup->hash & (set->capacity - 1)] : NULL;
}

/* gcc drops a call to a function that only prefetches, so this one is always inlined. */
USP_INLINE void usp_prefetch(struct usp_lookup *lookups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(usp_first_slot(&lookups[i]));
    for (size_t i = 0; i < count; i++) {
        struct usp_lookup *lookup = &lookups[i];
        const struct usp_intern_slot *slot = usp_first_slot(lookup);
        if (!slot)
            continue;
        const struct usp_intern_slot *last = &lookup->set->slots[lookup->set->capacity - 1];
        while (slot < last && slot->index_plus_one && slot->hash != lookup->hash)
            slot++;
        if (slot->index_plus_one) {
            const char *end =
                (const char *)lookup->items + slot->index_plus_one * lookup->item_size;
            lookup->item = end - lookup->item_size;
            __builtin_prefetch(lookup->item);
            __builtin_prefetch(end - 1);
        }
    }
}
