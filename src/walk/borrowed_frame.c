#include "walk/borrowed_frame.h"

#include "base/failure.h"
#include "walk/tail_calls.h"

enum {
    LARGEST_HOST = 64 << 10,
    /* LuaJIT spills at most 1 KB, and its exit handler saves some 300 bytes of registers. */
    LARGEST_GROWTH = 2048,
};

/*
 * Looks for a jump through a register, just before which SP was lowered and the word below the old
 * SP was stored to. Returns that jump's address, or 0.
 */
static uint64_t find_lending(const struct usp_snapshot *snapshot, struct usp_range function)
{
    const struct usp_arch *arch = snapshot->arch;
    int64_t growth = 0;
    bool has_overwritten = false;
    for (uint64_t address = function.start;
         address < function.end && function.end - function.start <= LARGEST_HOST;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow == USP_FLOW_JUMP && next.target_register != USP_NO_REGISTER && growth > 0 &&
            has_overwritten)
            return address;
        for (size_t i = 0; i < USP_MOST_OPERATIONS; i++) {
            const struct usp_operation *move = &next.operations[i];
            if (move->kind == USP_OP_STORE && move->base == arch->sp)
                has_overwritten |= move->offset - growth == -arch->word_size;
            else if (move->kind == USP_OP_SET && move->value == arch->sp && move->base == arch->sp)
                growth -= move->offset;
        }
        if (next.flow != USP_FLOW_NEXT || growth > LARGEST_GROWTH)
            growth = has_overwritten = 0;
        address += next.length;
    }
    return 0;
}

static uint64_t lending_of(const struct usp_slow_path *path, uint64_t host)
{
    const struct usp_space *space = path->snapshot->space;
    struct usp_range function = usp_function_around(space, host);
    struct usp_cached_host *slot =
        &path->cache->hosts[usp_cache_slot(space, function.start, USP_CACHED_HOST_BITS)];
    if (slot->function != function.start || slot->stamp != space->stamp || !space->stamp) {
        slot->jump = find_lending(path->snapshot, function);
        slot->function = function.start;
        slot->stamp = usp_has_failed() ? 0 : space->stamp;
    }
    return slot->jump;
}

enum chain {
    BROKEN,
    UNKNOWN, /* it runs into other generated code, or out of the snapshot */
    UNBROKEN,
};

/* Follows the callers by their records, from the frame that `row` gives until SP is past `limit`.
 */
static enum chain follow_chain(const struct usp_slow_path *path, const struct usp_row *row,
                               uint64_t inner, uint64_t limit)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    struct usp_full_state state = path->state;
    uint64_t bias = 0;
    while (state.registers.value[arch->sp] <= limit) {
        uint64_t sp = state.registers.value[arch->sp];
        enum usp_end end = usp_full_step(arch, row, bias, &snapshot->memory, &state);
        if (end)
            return end == USP_END_ROOT               ? UNBROKEN
                   : end == USP_END_STACK_COPY_SHORT ? UNKNOWN
                                                     : BROKEN;
        uint64_t pc = state.registers.pc;
        uint64_t callee;
        if (!usp_space_find(snapshot->space, pc) || state.registers.value[arch->sp] <= sp)
            return BROKEN;
        enum usp_landing landing = usp_landing_at(snapshot, pc, &callee);
        if (landing > USP_LANDING_ENTRY)
            return UNBROKEN;
        if (landing != USP_LANDING_AFTER_CALL ||
            (callee && !usp_call_may_lead_to(snapshot, callee, inner) &&
             usp_call_never_leads_to(snapshot, callee, inner)))
            return BROKEN;
        const struct usp_cached_row *cached =
            usp_rule_cache_row(path->cache, snapshot->space, pc - 1);
        if (!cached)
            return UNKNOWN;
        row = &cached->row;
        bias = cached->bias;
        inner = pc - 1;
    }
    return UNBROKEN;
}

bool usp_find_borrowed_frame(const struct usp_slow_path *path, uint64_t host, struct usp_row *row)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    if (usp_has_link_register(arch))
        return false;
    uint64_t jump = lending_of(path, host);
    const struct usp_cached_row *cached =
        jump ? usp_rule_cache_row(path->cache, snapshot->space, jump) : NULL;
    if (!cached || !usp_cfa_is_from(&cached->row.rules.cfa, arch->sp))
        return false;
    struct usp_row tried = cached->row;
    tried.via = USP_VIA_STACK_SEARCH;
    uint64_t sp = path->state.registers.value[arch->sp];
    int64_t frame_size = tried.rules.cfa.offset;
    int64_t last = frame_size + LARGEST_GROWTH;
    bool is_found = false;
    for (int64_t offset = frame_size; offset <= last; offset += arch->word_size) {
        if ((sp + (uint64_t)offset) % arch->call_alignment)
            continue;
        tried.rules.cfa.offset = offset;
        enum chain chain =
            follow_chain(path, &tried, jump, sp + (uint64_t)(frame_size + LARGEST_GROWTH));
        if (chain == BROKEN)
            continue;
        if (is_found || chain == UNKNOWN)
            return false;
        *row = tried;
        is_found = true;
        /* The caller may be a stale frame that happens to end where a live one does. */
        uint64_t return_address;
        usp_memory_read(&snapshot->memory, sp + (uint64_t)offset - arch->word_size, arch->word_size,
                        &return_address);
        const struct usp_cached_rule *caller =
            usp_rule_cache_rule(path->cache, snapshot->space, return_address - 1);
        if (caller && caller->rule.cfa == USP_RULE_SP)
            last = USP_MIN(last, offset + caller->rule.cfa_offset - arch->word_size);
        else
            break;
    }
    return is_found;
}
