/*
 * The writing end of the pool. It is filled round and round, so the oldest records make room, and
 * one that is still wanted comes back at the cost of one sample that is handed over.
 */
#pragma once

#include "engine/ebpf/layout.h"

struct usp_pool {
    /* Memory that the program shares. */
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

/* A pointer to a record holds until the next is begun. NULL if there is none. */
void *usp_pool_find(const struct usp_pool *pool, uint64_t key);
/* Returns a record that is all zero after its key. */
void *usp_pool_begin(struct usp_pool *pool, uint64_t key, size_t size);
/* Shows the program that record, in place of any other with its key. */
void usp_pool_publish(struct usp_pool *pool);
void usp_pool_withdraw(struct usp_pool *pool, uint64_t key);
