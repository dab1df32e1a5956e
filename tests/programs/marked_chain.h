/* What marked_chain.c leaves on its stack, the same in every ABI: the truth about any sample. */
#pragma once

#include <stdint.h>

#define MARK_MAGIC UINT64_C(0x6b72616d6c6f6f70)

enum {
    MARK_MOST_CALLS = 16,
    MARK_LONGEST_SPIN = 512 /* bytes of code */
};

struct mark {
    uint64_t magic;
    uint64_t own_address;
    uint64_t word_size;
    uint64_t spin_address; /* of the function that runs from now on */
    uint64_t call_count;
    uint64_t return_addresses[MARK_MOST_CALLS]; /* outermost first, starting with main's */
};
