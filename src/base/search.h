/* Binary search for the item that starts at or before an address, which bsearch(3) cannot do. */
#pragma once

#include "base/common.h"

#include <string.h>

/* How many sorted items start at or before `address`. Each begins with its uint64_t start. */
USP_INLINE size_t usp_count_up_to(const void *items, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        uint64_t start;
        memcpy(&start, (const uint8_t *)items + middle * size, sizeof start);
        if (start <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The last item of a sorted stb_ds array that starts at or before `address`, or NULL. */
#define USP_FLOOR(array, address)                                                                  \
    ({                                                                                             \
        size_t below_ = usp_count_up_to(array, arrlenu(array), sizeof *(array), address);          \
        below_ ? &(array)[below_ - 1] : NULL;                                                      \
    })

/*
 * Sorts items of that kind by their start, in linear time; equal ones keep their order. Returns
 * false, and leaves them as they were, if memory ran out.
 */
bool usp_sort_by_start(void *items, size_t count, size_t size);

#define USP_SORT_BY_START(array) usp_sort_by_start(array, arrlenu(array), sizeof *(array))
