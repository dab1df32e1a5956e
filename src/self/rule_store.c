#include "self/rule_store.h"

_Alignas(USP_CACHE_LINE) _Atomic uint64_t usp_rule_store[1 << USP_STORE_SLOT_BITS];

struct usp_rule usp_store_unpack(uint64_t entry)
{
    enum usp_stored_kind kind = usp_stored_kind(entry);
    int32_t saved = -(int32_t)usp_stored_saved(entry) * USP_HOST_WORD;
    struct usp_rule rule = {.cfa = kind == USP_STORED_FROM_FP ? USP_RULE_FP : USP_RULE_SP,
                            .cfa_offset = (int32_t)usp_stored_offset(entry) * USP_HOST_WORD};
    if (kind == USP_STORED_ROOT || kind == USP_STORED_LEAF) {
        rule.ra = kind == USP_STORED_ROOT ? USP_RULE_RA_UNDEFINED : USP_RULE_RA_IN_LINK;
    } else if (kind == USP_STORED_LONE_LINK) {
        rule.ra_offset = saved;
    } else {
        rule.fp = saved ? USP_RULE_FP_SAVED : USP_RULE_FP_SAME;
        rule.fp_offset = saved;
        rule.ra_offset = USP_HOST_HAS_LINK ? saved + USP_HOST_WORD : -USP_HOST_WORD;
    }
    return rule;
}

/* What is measured from SP has its slots between SP and the CFA, so a walk need not check them. */
uint64_t usp_store_pack(struct usp_rule rule)
{
    if (rule.ra == USP_RULE_RA_UNDEFINED)
        return (uint64_t)USP_STORED_ROOT << USP_STORE_KIND_SHIFT;
    bool is_from_sp = rule.cfa == USP_RULE_SP;
    if (is_from_sp && rule.fp == USP_RULE_FP_SAVED && rule.fp_offset < -(int64_t)rule.cfa_offset)
        rule.fp = USP_RULE_FP_SAME; /* it has been popped */
    if (rule.fp == USP_RULE_FP_SAME)
        rule.fp_offset = 0;
    enum usp_stored_kind kind = !is_from_sp                      ? USP_STORED_FROM_FP
                                : rule.ra == USP_RULE_RA_IN_LINK ? USP_STORED_LEAF
                                : USP_HOST_HAS_LINK && !rule.fp  ? USP_STORED_LONE_LINK
                                                                 : USP_STORED_FROM_SP;
    int64_t saved = kind == USP_STORED_LONE_LINK ? rule.ra_offset : rule.fp_offset;
    uint64_t fields = (uint64_t)-saved / USP_HOST_WORD << USP_STORE_OFFSET_BITS |
                      (uint64_t)rule.cfa_offset / USP_HOST_WORD % USP_BIT(USP_STORE_OFFSET_BITS);
    uint64_t entry = (uint64_t)kind << USP_STORE_KIND_SHIFT | fields % USP_BIT(USP_STORE_WAY_SHIFT);
    struct usp_rule unpacked = usp_store_unpack(entry);
    rule.via = unpacked.via;
    bool is_in_frame = kind == USP_STORED_LEAF ||
                       (rule.ra_offset < 0 && rule.cfa_offset >= -USP_MIN(rule.ra_offset, saved));
    return is_in_frame && !__builtin_memcmp(&rule, &unpacked, sizeof rule) ? entry : 0;
}

/* An empty slot of the home's line, or else any. */
static size_t choose_slot(size_t home)
{
    static atomic_uint turn;
    for (size_t way = 0; way < USP_STORE_WAYS; way++)
        if (!usp_store_at(home ^ way))
            return home ^ way;
    return home ^ atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed) % USP_STORE_WAYS;
}

/* Puts in slot `to` what would be right in slot `from`. */
static void place(uint64_t entry, size_t from, size_t to)
{
    atomic_store_explicit(&usp_rule_store[to], entry ^ (uint64_t)(from ^ to) << USP_STORE_WAY_SHIFT,
                          memory_order_relaxed);
}

void usp_store_add(uint64_t key, uint32_t salt, uint64_t entry, bool is_return_address)
{
    uint64_t tag = usp_store_tag(key, salt);
    if (!entry || tag > UINT32_MAX || usp_store_find(key, salt))
        return;
    size_t home = usp_store_home(key);
    size_t slot = choose_slot(home);
    uint64_t resident = usp_store_at(home);
    if (is_return_address && resident)
        place(resident, home, slot);
    place(entry | tag << USP_STORE_TAG_SHIFT, home, is_return_address ? home : slot);
}
