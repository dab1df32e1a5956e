/*
 * The function's code mostly gives the register's distance from SP. Where it does not, every place
 * on the stack is tried. A record that an earlier call left in dead locals can look as good as the
 * live one, and lead to the root too. So no place wins by being nearest: all others must be
 * refuted.
 */
#include "walk/lost_base.h"

#include "walk/plugin.h"
#include "walk/tail_calls.h"

enum {
    LARGEST_STACK = 8 << 20,
    MOST_STEPS = 4096, /* of all the trial walks together */
};

struct search {
    const struct usp_slow_path *path;
    const struct usp_cached_row *start;
    unsigned number;
    int64_t return_offset; /* from the register's value to the return address */
    uint64_t only_entry;   /* see frame_size.h; a run-time address */
    size_t steps_left;
    uint64_t root_sp; /* of the root frame that an unrefuted place leads to, or 0 */
};

/* Whether the frame at `address` cannot have been called so as to return to `caller`. */
static bool is_false_link(const struct usp_snapshot *snapshot, uint64_t address,
                          const struct usp_frame *caller, uint64_t only_entry)
{
    const struct usp_mapping *mapping =
        usp_space_find(snapshot->space, usp_frame_instruction(caller));
    uint64_t callee;
    enum usp_landing landing = usp_landing_at(snapshot, caller->address, &callee);
    if (only_entry)
        return callee != only_entry;
    /* Generated code may push a return address by itself. A function's entry is just a pointer. */
    if (landing == USP_LANDING_NO_CALL || landing == USP_LANDING_ENTRY)
        return !usp_mapping_is_generated(mapping) && !usp_plugin_owns(snapshot->plugin, caller);
    return landing == USP_LANDING_AFTER_CALL && callee &&
           usp_call_never_leads_to(snapshot, callee, address);
}

/* A wrong record also leads nowhere, from the true place. So the code must agree with it. */
static bool is_confirmed(const struct usp_snapshot *snapshot, const struct usp_cached_row *at)
{
    const struct usp_cfa_rule *said = &at->row.rules.cfa;
    struct usp_row derived;
    if (!usp_lazy_table_derived_row(usp_space_find(snapshot->space, at->address)->module->table,
                                    at->address - at->bias, &derived))
        return false;
    /* The analysis prefers a frame pointer, where there is one. */
    const struct usp_cfa_rule *seen = &derived.rules.cfa;
    return said->kind == seen->kind &&
           (said->number != seen->number || said->offset == seen->offset);
}

/* Walks on from that value of the register, for as long as each step is certain. */
static bool is_refuted(struct search *search, uint64_t value)
{
    const struct usp_slow_path *path = search->path;
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    struct usp_full_state state = path->state;
    const uint64_t *sp = &state.registers.value[arch->sp];
    struct usp_cached_row at = *search->start;
    usp_register_set(&state.registers, search->number, value);
    /* A first step costs little if only direct calls count. */
    for (size_t step = 0; search->steps_left || (!step && search->only_entry); step++) {
        search->steps_left -= search->steps_left > 0;
        uint64_t old_sp = *sp;
        enum usp_end end = usp_full_step(arch, &at.row, at.bias, &snapshot->memory, &state);
        if (end == USP_END_ROOT) {
            /* A thread's first frame makes one call, and a nearer place has shown its callee. */
            if (step == 1 && old_sp == search->root_sp)
                return true;
            search->root_sp = old_sp;
        }
        if (end && end != USP_END_UNREADABLE_MEMORY)
            return false;
        bool is_call = !at.row.signal_frame && !at.row.interrupts_caller;
        struct usp_frame caller = usp_frame_at(arch, state.registers.pc, at.row.via, is_call);
        if (end || !usp_space_find(snapshot->space, usp_frame_instruction(&caller)) ||
            (is_call && (*sp <= old_sp || is_false_link(snapshot, at.address, &caller,
                                                        step ? 0 : search->only_entry))))
            return !step || !is_call || is_confirmed(snapshot, &at);
        if (is_call && usp_rule_cache_landing(path->cache, snapshot, caller.address, false) ==
                           USP_LANDING_CONTEXT_START)
            break;
        const struct usp_cached_row *next =
            usp_rule_cache_row(path->cache, snapshot->space, usp_frame_instruction(&caller));
        /* Go's rows do not tell where it changes stacks. */
        if (!next || next->row.via == USP_VIA_PCLNTAB)
            break;
        at = *next;
    }
    return false;
}

static bool find_only_place(struct search *search, struct usp_range distances, uint64_t *found)
{
    const struct usp_snapshot *snapshot = search->path->snapshot;
    const struct usp_full_state *state = &search->path->state;
    unsigned word_size = snapshot->arch->word_size;
    uint64_t sp = state->registers.value[snapshot->arch->sp];
    *found = 0;
    for (uint64_t distance = distances.start; distance < distances.end; distance += word_size) {
        uint64_t slot = sp + distance + (uint64_t)search->return_offset;
        uint64_t address;
        if (slot < sp)
            continue;
        if (!usp_memory_read(&snapshot->memory, slot, word_size, &address) ||
            usp_space_find(snapshot->space, slot))
            break; /* the stack has ended */
        if (!usp_space_find(snapshot->space, (address & state->address_mask) - 1) ||
            is_refuted(search, sp + distance))
            continue;
        if (*found)
            return false;
        *found = sp + distance;
    }
    return *found;
}

struct usp_frame_size usp_frame_size_of(const struct usp_slow_path *path, uint64_t address,
                                        unsigned number)
{
    const struct usp_space *space = path->snapshot->space;
    struct usp_cached_size *slot =
        &path->cache->sizes[usp_cache_slot(space, address, USP_CACHED_ROW_BITS)];
    if (slot->address != address || slot->stamp != space->stamp || slot->number != number) {
        const struct usp_mapping *mapping = usp_space_find(space, address);
        uint64_t file_address;
        *slot =
            (struct usp_cached_size){.address = address, .stamp = space->stamp, .number = number};
        if (usp_mapping_file_address(mapping, address, &file_address))
            slot->size = usp_lazy_table_frame_size(mapping->module->table, file_address, number);
    }
    return slot->size;
}

bool usp_recover_base(struct usp_slow_path *path, const struct usp_cached_row *at,
                      enum usp_via *via)
{
    const struct usp_row *row = &at->row;
    const struct usp_arch *arch = path->snapshot->arch;
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    struct usp_registers *registers = &path->state.registers;
    /* Where gcc needs an expression to realign a frame, it still lays a frame record at FP. */
    bool is_plain = cfa->kind == USP_CFA_REGISTER;
    struct search search = {
        .path = path,
        .start = at,
        .number = is_plain ? cfa->number : arch->fp,
        .return_offset = is_plain ? (int64_t)((uint64_t)cfa->offset + (uint64_t)(int64_t)ra->offset)
                                  : arch->word_size,
    };
    if (search.number >= arch->register_count || usp_register_known(registers, search.number) ||
        ra->where != USP_AT_CFA || row->signal_frame ||
        !usp_memory_is_whole(&path->snapshot->memory))
        return false;
    struct usp_frame_size size = usp_frame_size_of(path, at->address, search.number);
    search.only_entry = size.only_entry ? size.only_entry + at->bias : 0;
    uint64_t value = registers->value[arch->sp] + size.distances.start;
    bool is_exact = size.distances.end == size.distances.start + 1;
    search.steps_left = is_exact ? 1 : MOST_STEPS;
    /* On i386 a callee may have popped its arguments, which the caller's code does not show. */
    if (is_exact && is_refuted(&search, value))
        return false;
    if (!size.distances.end)
        size.distances.end = LARGEST_STACK;
    if (!is_exact && !find_only_place(&search, size.distances, &value))
        return false;
    usp_register_set(registers, search.number, value);
    *via = is_exact ? USP_VIA_CODE_ANALYSIS : USP_VIA_STACK_SEARCH;
    return true;
}
