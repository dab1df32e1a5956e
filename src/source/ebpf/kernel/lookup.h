/* From an address to its rule, through the pool. */
#pragma once

#include "source/ebpf/kernel/maps.h"

USP_INLINE const void *record_at(uint64_t position)
{
    const uint8_t *bytes = element(&pool, 0);
    uint64_t offset = OPAQUE((uint32_t)position);
    return bytes && position >= oldest_position && offset < settings.pool_size ? bytes + offset
                                                                               : NULL;
}

/* The position of the record with this key, or 0. */
USP_INLINE uint64_t position_of(uint64_t key)
{
    const volatile struct usp_pool_bucket *bucket =
        element(&buckets, (uint32_t)key & settings.bucket_mask);
    for (size_t way = 0; bucket && way < USP_POOL_WAYS; way++) {
        uint64_t position = bucket->positions[way];
        const uint64_t *record = record_at(position);
        if (record && *record == key)
            return position;
    }
    return 0;
}

/* A global function, which the verifier goes through only once. */
__noinline uint64_t find_position(uint64_t key)
{
    return position_of(key);
}

USP_INLINE const void *find_record(struct workspace *work, uint64_t key)
{
    uint64_t position = find_position(key);
    if (position)
        work->oldest_used = USP_MIN(work->oldest_used, position);
    return record_at(position);
}

/* User space gives up a position before it writes there, so what was read is sound if this holds.
 */
USP_INLINE bool has_outlasted_reading(struct workspace *work, uint64_t position)
{
    OPAQUE(__sync_fetch_and_add(&work->fence, 1));
    return position >= oldest_position;
}

/* The index of the last mapping that starts by `address`, if there is one. */
__noinline uint64_t search_mappings(uint64_t space_position, uint64_t address)
{
    const struct usp_pool_space *space = record_at(space_position);
    if (!space)
        return 0;
    uint64_t first = 0;
    uint64_t count = space->mapping_count;
    for (unsigned bound = USP_POOL_MOST_MAPPINGS; bound > 1 && count > 1; bound /= 2) {
        uint64_t half = count / 2;
        uint64_t start =
            space->mappings[OPAQUE(first + half) % USP_POOL_MOST_MAPPINGS].addresses.start;
        /* With no branch, which would double the verifier's work in each round. */
        first += half & ~(uint64_t)((int64_t)OPAQUE(address - start) >> 63);
        count -= half;
    }
    return first;
}

USP_INLINE struct cached_rule *cache_slot(struct workspace *work, uint64_t tag)
{
    return &work->cache[OPAQUE(tag >> (64 - CACHED_RULE_BITS)) % USP_COUNT(work->cache)];
}

/* Fills in the slot's rule. */
__noinline int look_up_rule(uint32_t cpu, uint64_t tag, uint64_t file, uint64_t address)
{
    struct workspace *work = element(&workspaces, cpu);
    const struct usp_pool_window *window =
        work ? find_record(work, usp_pool_window_key(file, address)) : NULL;
    if (!window)
        return false;
    cache_slot(work, tag)->rule = usp_pool_window_rule(window, address);
    return true;
}

USP_INLINE uint8_t marks_at(struct workspace *work, uint64_t file, uint64_t address)
{
    const struct usp_pool_line *line = find_record(work, usp_pool_line_key(file, address));
    return line ? line->marks[address % USP_POOL_LINE_SIZE] : 0;
}

/* As in walk_fast and usp_slow_path_doubt, but that what is not known yet is handed over. */
USP_INLINE enum usp_bpf_outcome judge(struct workspace *work, uint64_t file, uint64_t address,
                                      bool has_link, struct cached_rule *slot)
{
    bool needs_mark = work->is_return_address
                          ? work->needs_call || !usp_pool_rule_vouches(&slot->rule)
                          : has_link;
    uint8_t marks = needs_mark ? marks_at(work, file, address) : 0;
    uint8_t wanted = work->is_return_address ? USP_MARK_AFTER_CALL : USP_MARK_HOLDS_BETWEEN_CALLS;
    slot->rule.via &= ~USP_POOL_ENDS_FUNCTION;
    slot->marks = work->is_return_address ? marks & ~(wanted | USP_MARK_HOLDS_BETWEEN_CALLS) : 0;
    if (slot->marks)
        return USP_BPF_FINISHED;
    if (!usp_pool_rule_is_plain(&slot->rule))
        return slot->rule.cfa == USP_RULE_NONE ? USP_BPF_NO_TABLE : USP_BPF_SLOW_RULE;
    return !needs_mark || (marks & wanted) ? USP_BPF_FINISHED : USP_BPF_NO_MARK;
}

/* Fills the slot for the workspace's frame, or returns why it cannot. */
USP_INLINE enum usp_bpf_outcome fill_slot(uint32_t cpu, uint64_t tag, bool has_link)
{
    struct workspace *work = element(&workspaces, cpu);
    const struct usp_pool_space *space = work ? record_at(work->space_position) : NULL;
    if (!space)
        return USP_BPF_NO_MAPPINGS;
    uint64_t address = work->state.pc - work->is_return_address;
    const struct usp_pool_mapping *mapping =
        &space->mappings[OPAQUE(search_mappings(work->space_position, address)) %
                         USP_POOL_MOST_MAPPINGS];
    if (!usp_range_holds(mapping->addresses, address))
        return USP_BPF_NO_FILE;
    struct cached_rule *slot = cache_slot(work, tag);
    slot->tag = 0;
    work->oldest_used = work->space_position;
    address -= mapping->bias;
    if (!look_up_rule(cpu, tag, mapping->file, address))
        return USP_BPF_NO_TABLE;
    enum usp_bpf_outcome outcome = judge(work, mapping->file, address, has_link, slot);
    if (!has_outlasted_reading(work, work->oldest_used))
        return USP_BPF_NO_TABLE;
    if (outcome == USP_BPF_FINISHED)
        slot->tag = tag;
    return outcome;
}
