/* What is known of a run-time address, remembered so that most frames cost one probe. */
#pragma once

#include "walk/landing.h"
#include "walk/stack.h"

struct usp_cached_rule {
    uint64_t address;
    uint64_t stamp : 48;
    uint64_t obstacle : 7;            /* enum usp_end: why there is no rule */
    uint64_t holds_between_calls : 1; /* nothing more to learn from the code: see between_calls.h */
    uint64_t landing : 8;             /* enum usp_landing, of a return to the byte after this one */
    struct usp_rule rule;
};

struct usp_cached_row {
    uint64_t address;
    uint64_t stamp;
    uint64_t bias;
    struct usp_row row;
};

struct usp_improvised_row {
    uint64_t address;
    uint64_t stamp;
    uint32_t code_hash; /* generated code can change with no new stamp */
    struct usp_row row;
};

struct usp_cached_size {
    uint64_t address;
    uint64_t stamp;
    unsigned number; /* of the register */
    struct usp_frame_size size;
};

/* See borrowed_frame.h. */
struct usp_cached_host {
    uint64_t function;
    uint64_t stamp;
    uint64_t jump; /* with which it lends its frame, or 0 */
};

enum {
    USP_CACHED_HOST_BITS = 6,
    USP_CACHED_RULE_BITS = 14,
    USP_CACHED_ROW_BITS = 10
};

/* Direct-mapped. A zeroed cache is empty. */
struct usp_rule_cache {
    const struct usp_arch *arch; /* of the walk under way, which has no use for another's rules */
    struct usp_cached_rule rules[1 << USP_CACHED_RULE_BITS];
    struct usp_cached_row rows[1 << USP_CACHED_ROW_BITS];
    /* For frames with no table: the row that last led to a caller. */
    struct usp_improvised_row improvised[1 << USP_CACHED_ROW_BITS];
    struct usp_cached_size sizes[1 << USP_CACHED_ROW_BITS]; /* see lost_base.h */
    struct usp_cached_host hosts[1 << USP_CACHED_HOST_BITS];
};

USP_INLINE size_t usp_cache_slot(const struct usp_space *space, uint64_t address, unsigned bits)
{
    return (address + space->stamp) * USP_HASH_MULTIPLIER >> (64 - bits);
}

struct usp_cached_rule *usp_rule_cache_fill(const struct usp_arch *arch,
                                            const struct usp_space *space, uint64_t address,
                                            struct usp_cached_rule *slot);

/* NULL if no code is mapped there. The result holds until the next call. */
USP_INLINE struct usp_cached_rule *
usp_rule_cache_rule(struct usp_rule_cache *cache, const struct usp_space *space, uint64_t address)
{
    struct usp_cached_rule *slot =
        &cache->rules[usp_cache_slot(space, address, USP_CACHED_RULE_BITS)];
    if (USP_LIKELY(slot->address == address && slot->stamp == space->stamp && space->stamp))
        return slot;
    return usp_rule_cache_fill(cache->arch, space, address, slot);
}

/* Whether unwind information describes the address, as opposed to a guess. */
static inline bool usp_is_recorded(struct usp_rule_cache *cache, const struct usp_space *space,
                                   uint64_t address)
{
    const struct usp_cached_rule *here = usp_rule_cache_rule(cache, space, address);
    return here && !here->obstacle && !usp_via_is_guess(here->rule.via);
}

/* NULL if no row describes the address. The result holds until the next call. */
const struct usp_cached_row *usp_rule_cache_row(struct usp_rule_cache *cache,
                                                const struct usp_space *space, uint64_t address);

/* Never USP_LANDING_UNEXAMINED; USP_LANDING_PRESUMED only if `may_presume`. */
enum usp_landing usp_rule_cache_landing(struct usp_rule_cache *cache,
                                        const struct usp_snapshot *snapshot,
                                        uint64_t return_address, bool may_presume);
