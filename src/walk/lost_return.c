#include "walk/lost_return.h"

#include "arch/i386.h"
#include "arch/x86_64.h"
#include "base/failure.h"
#include "walk/call_evidence.h"
#include "walk/full_step.h"

enum {
    LARGEST_CALLER = 64 << 10, /* docs/limits.md states it */
    SIGHTINGS_FOR_EACH_RIVAL = 8,
    MOST_CANDIDATES = 2 * USP_MOST_SITES,
};

struct candidate {
    struct usp_range block; /* ends at the return address */
    bool is_sure;
};

struct search {
    struct usp_call_graph *graph;
    struct usp_site_cache *cache;
    const struct usp_snapshot *snapshot;
    struct usp_range callee;
    uint64_t slot;
    struct candidate candidates[MOST_CANDIDATES];
    size_t count;
    bool has_sure;
    bool lacks_sure;
    bool lacks_unsure;
};

/* A block starts after the last place before its call that some jump leads to. */
static void shorten_blocks(const struct usp_snapshot *snapshot, struct usp_range caller,
                           struct usp_call_sites *found)
{
    for (uint64_t address = caller.start; address < caller.end;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        uint64_t offset = next.target - caller.start;
        for (size_t i = 0; next.target && i < found->count; i++)
            if (offset > found->sites[i].block && offset < found->sites[i].end)
                found->sites[i].block = (uint32_t)offset;
        address += next.length;
    }
}

static void add_site(struct usp_call_sites *found, struct usp_call_site site)
{
    if (found->count < USP_MOST_SITES) {
        found->sites[found->count++] = site;
        return;
    }
    found->lacks_unsure = true;
    for (size_t i = 0; site.is_sure && i < USP_MOST_SITES; i++) {
        if (!found->sites[i].is_sure) {
            found->sites[i] = site;
            return;
        }
    }
    found->lacks_sure |= site.is_sure;
}

static const struct usp_call_sites *sites_in(const struct search *search, struct usp_range caller)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    uint64_t key = caller.start + search->callee.start * USP_HASH_MULTIPLIER;
    struct usp_call_sites *found =
        &search->cache->entries[usp_cache_slot(snapshot->space, key, USP_CACHED_SITES_BITS)];
    if (found->caller == caller.start && found->callee == search->callee.start &&
        found->stamp == snapshot->space->stamp)
        return found;
    *found = (struct usp_call_sites){.caller = caller.start, .callee = search->callee.start};
    uint64_t block = caller.start;
    for (uint64_t address = caller.start; address < caller.end;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        uint64_t end = address + next.length;
        enum usp_reach reach = next.flow == USP_FLOW_CALL
                                   ? usp_call_graph_reach(search->graph, snapshot,
                                                          usp_target_of(snapshot, address, &next),
                                                          snapshot->registers.pc)
                                   : USP_REACH_NEVER;
        if (reach != USP_REACH_NEVER)
            add_site(found, (struct usp_call_site){(uint32_t)(block - caller.start),
                                                   (uint32_t)(end - caller.start),
                                                   reach == USP_REACH_SURELY});
        block = usp_instruction_goes_on(&next) && !next.is_padding ? block : end;
        address = end;
    }
    if (found->count)
        shorten_blocks(snapshot, caller, found);
    found->stamp = usp_has_failed() ? 0 : snapshot->space->stamp;
    return found;
}

/* A frame pointer says where a frame starts, and not whether the frames of callees lie below. */
static bool has_callee_below(const struct search *search, struct usp_range caller)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    unsigned word_size = snapshot->arch->word_size;
    uint64_t word;
    for (uint64_t at = snapshot->registers.value[snapshot->arch->sp];
         at < search->slot && usp_memory_read(&snapshot->memory, at, word_size, &word);
         at += word_size)
        if (usp_range_holds(caller, word - 1) &&
            usp_rule_cache_landing(&search->graph->rules, snapshot, word, false) ==
                USP_LANDING_AFTER_CALL)
            return true;
    return false;
}

/* Whether a frame that is making that call has its own return address in the slot. */
static bool fits_frame(const struct search *search, struct usp_range caller,
                       uint64_t return_address)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_cached_row *at =
        usp_rule_cache_row(&search->graph->rules, snapshot->space, return_address - 1);
    struct usp_full_state state = {.registers = snapshot->registers, .address_mask = UINT64_MAX};
    if (!at || usp_full_step(arch, &at->row, at->bias, &snapshot->memory, &state) ||
        state.registers.value[arch->sp] != search->slot + arch->word_size)
        return false;
    return usp_cfa_is_from(&at->row.rules.cfa, arch->sp) || !has_callee_below(search, caller);
}

static int sightings(const struct search *search, uint64_t return_address)
{
    return usp_call_graph_sightings(search->graph, search->snapshot->space, return_address,
                                    search->snapshot->registers.pc);
}

static void add_candidates(struct search *search, struct usp_range caller, bool is_seen_only)
{
    if (caller.end - caller.start > LARGEST_CALLER) {
        search->lacks_sure = true;
        return;
    }
    const struct usp_call_sites *found = sites_in(search, caller);
    for (size_t i = 0; i < found->count; i++) {
        struct usp_call_site site = found->sites[i];
        struct usp_range block = {caller.start + site.block, caller.start + site.end};
        bool is_new = true;
        for (size_t j = 0; j < search->count; j++)
            is_new &= search->candidates[j].block.end != block.end;
        if (!is_new || (is_seen_only && !site.is_sure && sightings(search, block.end) <= 0) ||
            !fits_frame(search, caller, block.end))
            continue;
        search->lacks_sure |=
            found->lacks_sure || (site.is_sure && search->count == MOST_CANDIDATES);
        search->lacks_unsure |= found->lacks_unsure || search->count == MOST_CANDIDATES;
        search->has_sure |= site.is_sure;
        if (search->count < MOST_CANDIDATES)
            search->candidates[search->count++] = (struct candidate){block, site.is_sure};
    }
}

/* The call before the word in the slot tells which functions the frame can be of. */
static void find_candidates(struct search *search, uint64_t outer_return)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    struct usp_reached reached;
    usp_call_graph_follow(search->graph, snapshot, usp_target_before(snapshot, outer_return),
                          &reached);
    for (size_t i = 0; i < reached.count; i++)
        add_candidates(search, reached.functions[i], false);
    const struct usp_seen_call *seen =
        reached.is_open ? usp_call_graph_seen(search->graph, snapshot->space, outer_return) : NULL;
    for (size_t i = 0; seen && i < seen->count; i++)
        add_candidates(search, seen->callees[i], true);
}

/* `kept` has the registers that the callee itself leaves alone. */
static bool is_refuted(const struct search *search, const struct candidate *candidate,
                       uint64_t kept)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    /* Stubs and lazy binding may use these. */
    uint64_t scratch =
        arch == &usp_arch_x86_64 ? USP_BIT(USP_R10) | USP_BIT(USP_R11) : USP_BIT(USP_ECX);
    bool is_direct = usp_call_graph_enters(search->graph, snapshot,
                                           usp_target_before(snapshot, candidate->block.end),
                                           search->callee.start);
    return usp_call_is_refuted(snapshot, candidate->block,
                               arch->callee_saved | USP_BIT(arch->sp) |
                                   (is_direct ? kept & ~scratch : 0));
}

/*
 * Of several calls, one is taken if the others are refuted, or if only it is in use. Beside a call
 * that names the callee, one through a pointer counts once it has been seen to lead there.
 */
static bool choose(const struct search *search, uint64_t *return_address)
{
    const struct usp_snapshot *snapshot = search->snapshot;
    uint64_t kept = usp_registers_kept_until(snapshot, search->callee, snapshot->registers.pc);
    size_t left = 0;
    size_t used = 0;
    int most_seen = -1;
    for (size_t i = 0; i < search->count; i++) {
        const struct candidate *candidate = &search->candidates[i];
        int seen = sightings(search, candidate->block.end);
        if ((search->has_sure && !candidate->is_sure && !seen) ||
            is_refuted(search, candidate, kept))
            continue;
        if (!left++ || seen > most_seen) {
            *return_address = candidate->block.end;
            most_seen = seen;
        }
        used += seen != 0;
    }
    return left == 1 || (used == 1 && most_seen >= SIGHTINGS_FOR_EACH_RIVAL * (int)(left - 1));
}

unsigned usp_find_lost_return(struct usp_call_graph *graph, struct usp_site_cache *cache,
                              const struct usp_snapshot *snapshot, uint64_t slot,
                              uint64_t *return_address)
{
    uint64_t word;
    if (!usp_memory_read(&snapshot->memory, slot, snapshot->arch->word_size, &word) ||
        !usp_space_find(snapshot->space, word - 1) ||
        usp_rule_cache_landing(&graph->rules, snapshot, word, false) != USP_LANDING_AFTER_CALL)
        return 0;
    struct search search = {.graph = graph,
                            .cache = cache,
                            .snapshot = snapshot,
                            .callee = usp_function_around(snapshot->space, snapshot->registers.pc),
                            .slot = slot};
    if (!search.callee.end)
        return 0;
    find_candidates(&search, word);
    if (search.lacks_sure || (search.lacks_unsure && !search.has_sure))
        return 2;
    if (search.count > 1)
        return choose(&search, return_address) ? 1 : 2;
    *return_address = search.candidates[0].block.end;
    return (unsigned)search.count;
}
