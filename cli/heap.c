#include "heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RESERVED = 32 << 20,
    LARGEST_FROM_HEAP = 16 << 20
};

void prefer_huge_heap_pages(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGEST_FROM_HEAP);
    mallopt(M_TOP_PAD, RESERVED);
    uintptr_t start = (uintptr_t)sbrk(0);
    /* Grow the heap by the padding, so that madvise covers it before anything touches it. */
    void *volatile block = malloc(LARGEST_FROM_HEAP / 16);
    madvise((void *)start, (uintptr_t)sbrk(0) - start, MADV_HUGEPAGE);
    free(block);
}
