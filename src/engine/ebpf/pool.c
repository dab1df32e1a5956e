#include "engine/ebpf/pool.h"

#include <string.h>

enum {
    ALIGNMENT = 64,
    BUDGET_FOR_BUCKET = 512,
};

#define LAP USP_BIT(USP_POOL_LAP_SHIFT)

void usp_pool_init(struct usp_pool *pool, size_t budget)
{
    size_t bucket_count = USP_BIT(63 - __builtin_clzll(budget / BUDGET_FOR_BUCKET));
    size_t size = budget - bucket_count * sizeof *pool->buckets - USP_POOL_LARGEST_RECORD;
    *pool = (struct usp_pool){
        .size = (uint32_t)(size / ALIGNMENT * ALIGNMENT),
        .bucket_mask = (uint32_t)bucket_count - 1,
        .next_position = 2 * LAP,
    };
}

static uint64_t *record_at(const struct usp_pool *pool, uint64_t position)
{
    return position && position >= *pool->oldest_position
               ? (uint64_t *)(pool->bytes + position % LAP)
               : NULL;
}

/* Returns the bucket's way that holds the key, or else the way with the oldest position. */
static uint64_t *way_for(const struct usp_pool *pool, uint64_t key)
{
    uint64_t *ways = pool->buckets[key & pool->bucket_mask].positions;
    uint64_t *oldest = ways;
    for (uint64_t *way = ways; way < ways + USP_POOL_WAYS; way++) {
        const uint64_t *record = record_at(pool, *way);
        if (record && *record == key)
            return way;
        oldest = *way < *oldest ? way : oldest;
    }
    return oldest;
}

void *usp_pool_find(const struct usp_pool *pool, uint64_t key)
{
    uint64_t *record = record_at(pool, *way_for(pool, key));
    return record && *record == key ? record : NULL;
}

void *usp_pool_begin(struct usp_pool *pool, uint64_t key, size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (pool->next_position % LAP + size > pool->size)
        pool->next_position += LAP - pool->next_position % LAP;
    pool->last_position = pool->next_position;
    pool->next_position += size;
    pool->added_bytes += size;
    /* The program checks this after reading a record, so it must change before the bytes do. */
    *pool->oldest_position = pool->next_position - LAP;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    uint64_t *record = memset(pool->bytes + pool->last_position % LAP, 0, size);
    *record = key;
    return record;
}

void usp_pool_publish(struct usp_pool *pool)
{
    __atomic_store_n(way_for(pool, *record_at(pool, pool->last_position)), pool->last_position,
                     __ATOMIC_RELEASE);
}

void usp_pool_withdraw(struct usp_pool *pool, uint64_t key)
{
    if (usp_pool_find(pool, key))
        __atomic_store_n(way_for(pool, key), 0, __ATOMIC_RELEASE);
}
