/*
 * Gives each distinct item of an array one index. Interning runs once for every frame of every
 * sample, and stb_ds's maps cost several times the time and memory there. A zeroed set is ready.
 */
#pragma once

#include "base/alloc.h"

#include <string.h>

struct usp_intern_slot {
    uint32_t hash;
    uint32_t index_plus_one; /* 0 in an empty slot */
};

struct usp_intern_set {
    struct usp_intern_slot *slots;
    uint32_t capacity; /* a power of two */
    uint32_t used;
};

#define USP_NOT_INTERNED UINT32_MAX

bool usp_intern_grow(struct usp_intern_set *set);
void usp_intern_deinit(struct usp_intern_set *set);

USP_INLINE uint32_t usp_hash_bytes(const void *data, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t *)data + at, USP_MIN(size - at, 8));
        hash = (hash ^ word) * USP_HASH_MULTIPLIER;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * USP_HASH_MULTIPLIER >> 32);
}

typedef bool usp_intern_match(const void *context, uint32_t index);

/* Whether the set has room for one more item. Only in a library can that be false. */
USP_INLINE bool usp_intern_reserve(struct usp_intern_set *set)
{
    return USP_LIKELY(set->used < set->capacity - set->capacity / 4) || usp_intern_grow(set);
}

/* The index of the item that `matches`, or USP_NOT_INTERNED. */
USP_INLINE uint32_t usp_intern_look_up(const struct usp_intern_set *set, uint32_t hash,
                                       usp_intern_match *matches, const void *context)
{
    if (!set->capacity)
        return USP_NOT_INTERNED;
    for (uint32_t at = hash;; at++) {
        const struct usp_intern_slot *slot = &set->slots[at & (set->capacity - 1)];
        if (!slot->index_plus_one)
            return USP_NOT_INTERNED;
        if (slot->hash == hash && matches(context, slot->index_plus_one - 1))
            return slot->index_plus_one - 1;
    }
}

/*
 * The index of the item that `matches`. If there is none, records and returns `new_index`. A
 * library calls usp_intern_reserve first.
 */
USP_INLINE uint32_t usp_intern_find(struct usp_intern_set *set, uint32_t hash,
                                    usp_intern_match *matches, const void *context,
                                    uint32_t new_index)
{
    usp_intern_reserve(set);
    for (uint32_t at = hash;; at++) {
        struct usp_intern_slot *slot = &set->slots[at & (set->capacity - 1)];
        if (!slot->index_plus_one) {
            *slot = (struct usp_intern_slot){hash, new_index + 1};
            set->used++;
            return new_index;
        }
        if (slot->hash == hash && matches(context, slot->index_plus_one - 1))
            return slot->index_plus_one - 1;
    }
}

struct usp_intern_key {
    const void *items;
    size_t item_size;
    const void *key;
    size_t key_size;
};

static inline bool usp_intern_key_matches(const void *context, uint32_t index)
{
    const struct usp_intern_key *key = context;
    return !memcmp((const uint8_t *)key->items + index * key->item_size, key->key, key->key_size);
}

/* The size of a struct up to the end of one of its members, without any padding after that. */
#define USP_END_OF(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/*
 * The index of `item` in the stb_ds array `items`, to which it is added if it is new. Its first
 * `size` bytes tell it from the others, and must hold no padding.
 */
#define USP_INTERN(set, items, item, size)                                                         \
    ({                                                                                             \
        struct usp_intern_key key_ = {items, sizeof *(items), &(item), size};                      \
        uint32_t count_ = (uint32_t)arrlenu(items);                                                \
        uint32_t index_ = usp_intern_find(set, usp_hash_bytes(key_.key, key_.key_size),            \
                                          usp_intern_key_matches, &key_, count_);                  \
        if (index_ == count_ && !USP_TRY_PUT(items, item))                                         \
            __builtin_unreachable(); /* the program has ended, and a library has made room */      \
        if (!(items))                                                                              \
            __builtin_unreachable(); /* the item is there now, which the analyzer cannot see */    \
        index_;                                                                                    \
    })

/* The same for a library. Gives USP_NOT_INTERNED if memory ran out. */
#define USP_TRY_INTERN(set, items, item, size)                                                     \
    (usp_intern_reserve(set) && USP_TRY_RESERVE(items, arrlenu(items) + 1)                         \
         ? USP_INTERN(set, items, item, size)                                                      \
         : USP_NOT_INTERNED)
