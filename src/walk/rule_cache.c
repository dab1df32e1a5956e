#include "walk/rule_cache.h"

struct usp_cached_rule *usp_rule_cache_fill(const struct usp_arch *arch,
                                            const struct usp_space *space, uint64_t address,
                                            struct usp_cached_rule *slot)
{
    /* Holes are not remembered: a mapping can fill one without a new stamp. */
    const struct usp_mapping *mapping = usp_space_find(space, address);
    if (!mapping)
        return NULL;
    *slot = (struct usp_cached_rule){
        .address = address, .stamp = space->stamp, .landing = USP_LANDING_UNEXAMINED};
    uint64_t file_address = 0;
    struct usp_range function = {0};
    bool in_file = usp_mapping_file_address(mapping, address, &file_address);
    bool is_foreign = in_file && mapping->module->object->arch != arch;
    if (in_file && !is_foreign)
        slot->rule = usp_lazy_table_rule(mapping->module->table, file_address, &function);
    if (is_foreign || (mapping->module->problem && !usp_mapping_is_generated(mapping)))
        slot->obstacle = USP_END_MODULE_MISSING;
    else if (slot->rule.cfa == USP_RULE_NONE)
        slot->obstacle = USP_END_NO_UNWIND_INFO;
    else if (slot->rule.cfa == USP_RULE_DAMAGED)
        slot->obstacle = USP_END_BAD_RULE;
    else if (file_address + 1 < function.end && !usp_via_is_guess(slot->rule.via))
        slot->landing = USP_LANDING_PRESUMED;
    return slot;
}

enum usp_landing usp_rule_cache_landing(struct usp_rule_cache *cache,
                                        const struct usp_snapshot *snapshot,
                                        uint64_t return_address, bool may_presume)
{
    struct usp_cached_rule *slot = usp_rule_cache_rule(
        cache, snapshot->space, usp_without_mode(snapshot->arch, return_address) - 1);
    if (slot && slot->landing != USP_LANDING_UNEXAMINED &&
        (may_presume || slot->landing != USP_LANDING_PRESUMED))
        return slot->landing;
    uint64_t callee;
    enum usp_landing landing = usp_landing_at(snapshot, return_address, &callee);
    /* Where there is no file, a call may yet be written. */
    if (slot && (landing == USP_LANDING_AFTER_CALL || !slot->obstacle))
        slot->landing = landing;
    return landing;
}

const struct usp_cached_row *usp_rule_cache_row(struct usp_rule_cache *cache,
                                                const struct usp_space *space, uint64_t address)
{
    struct usp_cached_row *slot = &cache->rows[usp_cache_slot(space, address, USP_CACHED_ROW_BITS)];
    if (slot->address == address && slot->stamp == space->stamp && space->stamp)
        return slot;
    const struct usp_mapping *mapping = usp_space_find(space, address);
    uint64_t file_address;
    slot->stamp = 0;
    if (!mapping || !usp_mapping_file_address(mapping, address, &file_address) ||
        mapping->module->object->arch != cache->arch ||
        !usp_lazy_table_row(mapping->module->table, file_address, &slot->row))
        return NULL;
    slot->address = address;
    slot->stamp = space->stamp;
    slot->bias = address - file_address;
    return slot;
}
