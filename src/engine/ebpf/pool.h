/*
 * The writing side of the pool (layout.h). The pool is filled as a ring, so the oldest records are
 * evicted. A record that is still needed is added again, at the cost of one handed-over sample.
 */
#pragma once

#include "engine/ebpf/layout.h"

struct usp_pool {
    /* Memory that is shared with the BPF program. */
    uint8_t *bytes;
    struct usp_pool_bucket *buckets;
    volatile uint64_t *oldest_position;
    uint32_t size; /* USP_POOL_LARGEST_RECORD more bytes follow */
    uint32_t bucket_mask;

    uint64_t last_position;
    uint64_t next_position;
    uint64_t added_bytes;
};

/* Sets the size and the mask, so that records and buckets together take at most `budget` bytes. */
void usp_pool_init(struct usp_pool *pool, size_t budget);

/* Returns the record, or NULL. A pointer to a record is valid until the next usp_pool_begin. */
void *usp_pool_find(const struct usp_pool *pool, uint64_t key);
/* Allocates a record that is all zeros after its key. */
void *usp_pool_begin(struct usp_pool *pool, uint64_t key, size_t size);
/* Makes the record begun last visible to the program, in place of any other with its key. */
void usp_pool_publish(struct usp_pool *pool);
void usp_pool_withdraw(struct usp_pool *pool, uint64_t key);
