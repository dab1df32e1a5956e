#include "base/search.h"

#include "base/alloc.h"

/* A radix sort: indexing a large library's functions with qsort would cost more than the rest. */
enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    FEWEST_FOR_RADIX = 128,
};

struct key {
    uint64_t start;
    size_t index;
};

static void sort_by_digit(const struct key *from, size_t count, unsigned shift, struct key *to)
{
    size_t place[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        place[(from[i].start >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        place[digit] += place[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[place[(from[i].start >> shift) % DIGITS]++] = from[i];
}

static int compare_keys(const void *first, const void *second)
{
    const struct key *a = first;
    const struct key *b = second;
    return USP_ORDER(a->start, b->start) ?: USP_ORDER(a->index, b->index);
}

static uint64_t start_of(const uint8_t *items, size_t index, size_t size)
{
    uint64_t start;
    memcpy(&start, items + index * size, sizeof start);
    return start;
}

bool usp_sort_by_start(void *items, size_t count, size_t size)
{
    size_t in_order = 1;
    while (in_order < count &&
           start_of(items, in_order - 1, size) <= start_of(items, in_order, size))
        in_order++;
    if (in_order >= count)
        return true;

    USP_AUTO_FREE struct key *keys = usp_try_zalloc(count, sizeof *keys);
    USP_AUTO_FREE struct key *spare = usp_try_zalloc(count, sizeof *spare);
    if (!keys || !spare)
        return false;
    uint64_t varying_bits = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct key){start_of(items, i, size), i};
        varying_bits |= keys[i].start ^ keys[0].start;
    }
    if (count < FEWEST_FOR_RADIX) {
        qsort(keys, count, sizeof *keys, compare_keys);
        varying_bits = 0;
    }
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += DIGIT_BITS) {
        struct key *sorted = spare;
        sort_by_digit(keys, count, shift, sorted);
        spare = keys;
        keys = sorted;
    }
    USP_AUTO_FREE uint8_t *unsorted = usp_try_copy(items, count * size);
    if (!unsorted)
        return false;
    for (size_t i = 0; i < count; i++)
        memcpy((uint8_t *)items + i * size, unsorted + keys[i].index * size, size);
    return true;
}
