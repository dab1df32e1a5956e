#include "walk/rule_cache.h"

const struct usp_cached_rule *usp_rule_cache_fill(const struct usp_space *space, uint64_t address,
                                                  struct usp_cached_rule *slot)
{
    /* Holes are not remembered: a mapping can fill one without a new stamp. */
    const struct usp_mapping *mapping = usp_space_find(space, address);
    if (!mapping)
        return NULL;
    *slot = (struct usp_cached_rule){.address = address, .stamp = space->stamp};
    uint64_t file_address;
    if (usp_mapping_file_address(mapping, address, &file_address))
        slot->rule = usp_lazy_table_rule(mapping->module->table, file_address);
    if (mapping->module->problem)
        slot->obstacle = USP_END_MODULE_MISSING;
    else if (slot->rule.cfa == USP_RULE_NONE)
        slot->obstacle = USP_END_NO_UNWIND_INFO;
    else if (slot->rule.cfa == USP_RULE_DAMAGED)
        slot->obstacle = USP_END_BAD_RULE;
    return slot;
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
        !usp_lazy_table_row(mapping->module->table, file_address, &slot->row))
        return NULL;
    slot->address = address;
    slot->stamp = space->stamp;
    slot->bias = address - file_address;
    return slot;
}
