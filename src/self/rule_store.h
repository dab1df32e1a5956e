/*
 * The rules that walks have met, shared by all threads. Each is one word that also says which
 * address it is for, so no race and no signal can tear one.
 *
 * A key is a return address, or an interrupted PC plus one. It picks a home slot, and its entry is
 * in the one of that cache line's eight slots whose number differs by the entry's `way`. The tag is
 * the rest of the key, mixed with its image's salt.
 *
 *     63 tag 32 | 31 kind 29 | 28 way 26 | 25 saved, in words below the CFA | CFA offset in words 0
 */
#pragma once

#include "rule/rule.h"
#include "self/host.h"

#include <stdatomic.h>

enum {
    USP_STORE_SLOT_BITS = 16,
    USP_STORE_WAYS = 8,
    /* With a link register, gcc saves the pair at the far end of the frame. */
    USP_STORE_OFFSET_BITS = USP_HOST_HAS_LINK ? 13 : 19,
    USP_STORE_WAY_SHIFT = 26,
    USP_STORE_KIND_SHIFT = 29,
    USP_STORE_TAG_SHIFT = 32,
};

/* `saved` is FP's slot. The return address is just below the CFA, or on aarch64 just above FP. */
enum usp_stored_kind {
    USP_STORED_NOTHING,
    USP_STORED_FROM_SP, /* on x86-64, a `saved` of 0 leaves FP as it is */
    USP_STORED_FROM_FP,
    USP_STORED_LONE_LINK, /* from SP, and `saved` is the return address's slot */
    USP_STORED_LEAF,      /* from SP, and the return address is in the link register */
    USP_STORED_SIGNAL,
    USP_STORED_ROOT,
};

extern
    __attribute__((visibility("hidden"))) _Atomic uint64_t usp_rule_store[1 << USP_STORE_SLOT_BITS];

USP_INLINE size_t usp_store_home(uint64_t key)
{
    return (uint16_t)(key ^ key >> USP_STORE_SLOT_BITS);
}

USP_INLINE uint64_t usp_store_tag(uint64_t key, uint32_t salt)
{
    return key >> USP_STORE_SLOT_BITS ^ salt;
}

USP_INLINE uint64_t usp_store_at(size_t slot)
{
    return atomic_load_explicit(&usp_rule_store[slot], memory_order_relaxed);
}

USP_INLINE enum usp_stored_kind usp_stored_kind(uint64_t entry)
{
    return (uint32_t)entry >> USP_STORE_KIND_SHIFT;
}

USP_INLINE uint64_t usp_stored_offset(uint64_t entry)
{
    return entry % USP_BIT(USP_STORE_OFFSET_BITS);
}

USP_INLINE uint64_t usp_stored_saved(uint64_t entry)
{
    return entry % USP_BIT(USP_STORE_WAY_SHIFT) >> USP_STORE_OFFSET_BITS;
}

/* The entry, or 0. */
USP_INLINE uint64_t usp_store_find(uint64_t key, uint32_t salt)
{
    for (size_t way = 0; way < USP_STORE_WAYS; way++) {
        uint64_t entry = usp_store_at(usp_store_home(key) ^ way);
        if (entry >> USP_STORE_TAG_SHIFT == usp_store_tag(key, salt) &&
            (entry >> USP_STORE_WAY_SHIFT) % USP_STORE_WAYS == way)
            return entry;
    }
    return 0;
}

/* An entry with no key yet, or 0 if the rule does not fit one. */
uint64_t usp_store_pack(struct usp_rule rule);
/* For any kind but a signal's. */
struct usp_rule usp_store_unpack(uint64_t entry);

/* Return addresses recur, so one takes its home slot from whatever is there. */
void usp_store_add(uint64_t key, uint32_t salt, uint64_t entry, bool is_return_address);
