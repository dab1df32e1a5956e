/* Frames that have no stored rule. The walker's own judgements serve, over memory as it is. */
#include "cfi/code/lookahead.h"
#include "self/images.h"
#include "self/own_walk.h"
#include "self/readable.h"
#include "self/rule_store.h"
#include "table/builder.h"
#include "walk/full_step.h"
#include "walk/improvise.h"
#include "walk/landing.h"
#include "walk/throw.h"
#include "walk/transit.h"

enum {
    LONGEST_ENTRY_CODE = 48
};

struct full_walk {
    struct usp_own_walk *walk;
    struct usp_snapshot snapshot; /* with the last frame's registers */
    bool has_every_register;
    struct usp_range readable_code;
    /* Of the last frame. */
    struct usp_frame frame;
    bool is_in_image;
    bool has_record;
    struct usp_image image;
    struct usp_row row_at_call;
};

static size_t read_code(void *window, uint64_t address, size_t size, void *out)
{
    return usp_read_own(window, address, size, out);
}

/* Outside every image, what can be read may be a JIT's. */
static bool may_be_code(struct full_walk *full, uint64_t address)
{
    struct usp_image image;
    if (!usp_image_find(address, &image))
        return usp_reach(&full->readable_code, address) &&
               !usp_range_holds(usp_known_stack, address);
    return usp_image_segment(&image, address, PF_X).end;
}

static enum usp_landing landing_at(struct full_walk *full, uint64_t address)
{
    uint64_t callee;
    /* An emulator's signal trampoline starts a page. */
    if (!may_be_code(full, address - 1) && !may_be_code(full, address))
        return USP_LANDING_NO_CALL;
    enum usp_landing landing = usp_landing_at(&full->snapshot, address, &callee);
    return landing == USP_LANDING_UNSEEN || (callee && !may_be_code(full, callee))
               ? USP_LANDING_NO_CALL
               : landing;
}

static void store(const struct full_walk *full, uint64_t entry)
{
    uint64_t address = usp_frame_instruction(&full->frame);
    uint32_t salt;
    bool can_tell_apart =
        full->is_in_image && (full->has_record || usp_image_is_known(&full->image));
    if (can_tell_apart && usp_image_salt(&full->image, address, &salt))
        usp_store_add(address + 1, salt, entry, full->frame.is_return_address);
}

static void store_kind(const struct full_walk *full, enum usp_stored_kind kind)
{
    store(full, (uint64_t)kind << USP_STORE_KIND_SHIFT);
}

static enum usp_end apply(const struct full_walk *full, const struct usp_row *row,
                          struct usp_full_state *caller)
{
    *caller = (struct usp_full_state){full->snapshot.registers, 0, usp_host_address_mask()};
    return usp_full_step(USP_HOST, row, full->image.bias, &full->snapshot.memory, caller);
}

static enum usp_end try_row(struct full_walk *full, const struct usp_row *row)
{
    struct usp_own_walk *walk = full->walk;
    struct usp_full_state caller;
    enum usp_end end = apply(full, row, &caller);
    if (end)
        return end;
    uint64_t pc = caller.registers.pc;
    uint64_t sp = caller.registers.value[USP_HOST_SP];
    bool was_interrupted = row->signal_frame || row->interrupts_caller;
    bool may_switch = was_interrupted || row->rules.cfa.kind == USP_CFA_EXPRESSION ||
                      row->rules.registers[USP_HOST_SP].where;
    if (!may_switch && sp < walk->state.sp + walk->is_return_address)
        return USP_END_BAD_RULE;
    if (usp_via_is_guess(row->via) && !was_interrupted &&
        landing_at(full, pc) == USP_LANDING_NO_CALL)
        return USP_END_NO_UNWIND_INFO;
    if (!usp_own_walk_push(walk, pc))
        return USP_END_DEPTH_LIMIT;
    if (row->signal_frame)
        walk->first_sp_on_stack = sp;
    full->snapshot.registers = caller.registers;
    walk->state = usp_own_step_state(&caller.registers);
    walk->is_return_address = !was_interrupted;
    return USP_END_NOT_YET;
}

static enum usp_end leave_signal_frame(struct full_walk *full)
{
    struct usp_row row = usp_signal_row(USP_HOST, USP_HOST->signal_frames[0].context_offset);
    return try_row(full, &row);
}

static enum usp_end improvise(struct full_walk *full)
{
    struct usp_row rows[USP_MOST_IMPROVISED_ROWS] = {usp_row_near_entry(USP_HOST, 0)};
    bool is_code = may_be_code(full, usp_frame_instruction(&full->frame));
    if (full->frame.is_return_address &&
        (usp_ends_thread(&full->snapshot, full->frame.address) ||
         full->frame.address - getauxval(AT_ENTRY) < LONGEST_ENTRY_CODE))
        return USP_END_ROOT;
    /* Where there is no code, a call has just gone through a bad pointer. */
    size_t proved;
    size_t count = is_code ? usp_improvise(&full->snapshot, &full->frame, &full->snapshot.registers,
                                           rows, &proved)
                           : 1;
    for (size_t i = 0; i < count; i++) {
        enum usp_end end = try_row(full, &rows[i]);
        /* At a return address such a row comes from the code alone, so it holds next time. */
        if (!end && full->frame.is_return_address && rows[i].via == USP_VIA_CODE_ANALYSIS)
            store(full, usp_store_pack(usp_compact_rule(USP_HOST, &rows[i])));
        if (!end || end == USP_END_DEPTH_LIMIT ||
            (end == USP_END_REGISTER_MISSING && !full->has_every_register))
            return end;
    }
    return is_code ? USP_END_NO_UNWIND_INFO : USP_END_UNMAPPED_ADDRESS;
}

static const struct usp_row *row_at_call(void *context, uint64_t call)
{
    struct full_walk *full = context;
    return usp_image_row(&full->image, call, &full->row_at_call) == USP_RULE_SLOW
               ? &full->row_at_call
               : NULL;
}

/* In a function's body, a link register that follows another's call is the saved return address. */
static bool disagrees_with_link(struct full_walk *full, const struct usp_row *record)
{
    const struct usp_step_state *state = &full->walk->state;
    uint64_t link = state->link & state->address_mask;
    struct usp_full_state said;
    return state->link_known && !usp_range_holds(record->addresses, link - 1) &&
           !apply(full, record, &said) && said.registers.pc != link &&
           landing_at(full, link) == USP_LANDING_AFTER_CALL;
}

/* See walk/between_calls.h. */
static bool is_contradicted(struct full_walk *full, const struct usp_row *record,
                            struct usp_row *found)
{
    struct usp_range code = usp_image_segment(&full->image, full->frame.address, PF_X);
    struct usp_lookahead task = {
        .arch = USP_HOST,
        .address = code.start,
        .code = {(const uint8_t *)(uintptr_t)code.start, code.end - code.start},
        .function = record->addresses,
        .row_at = row_at_call,
        .context = full,
    };
    struct usp_full_state said;
    struct usp_full_state seen;
    if (!usp_look_ahead(&task, full->frame.address, found)) {
        *found = usp_row_near_entry(USP_HOST, 0);
        return disagrees_with_link(full, record);
    }
    return !apply(full, found, &seen) &&
           (apply(full, record, &said) ||
            said.registers.value[USP_HOST_SP] != seen.registers.value[USP_HOST_SP]);
}

static enum usp_end leave_by_record(struct full_walk *full, struct usp_row *row)
{
    const struct usp_snapshot *snapshot = &full->snapshot;
    struct usp_rule rule = usp_compact_rule(USP_HOST, row);
    bool is_interrupted = !full->frame.is_return_address;
    struct usp_row other;
    enum usp_throw_stage stage = usp_throw_stage(snapshot, row, &full->frame);
    if (stage == USP_THROW_OVERWRITING)
        return usp_row_of_thrower(snapshot, &snapshot->registers, row, &other)
                   ? try_row(full, &other)
                   : USP_END_MID_SWITCH;
    if (stage != USP_THROW_NONE || (is_interrupted && usp_is_entering_context(snapshot, row)) ||
        (usp_row_saves_link_above_cfa(USP_HOST, row) && !usp_mend_misplaced_cfa(USP_HOST, row)))
        return USP_END_MID_SWITCH;
    if (rule.cfa == USP_RULE_SLOW)
        return try_row(full, row);
    if (USP_HOST_HAS_LINK && is_interrupted && rule.ra != USP_RULE_RA_UNDEFINED &&
        is_contradicted(full, row, &other))
        return try_row(full, &other);
    store(full, usp_store_pack(rule));
    return try_row(full, row);
}

static enum usp_end drop_frame(struct usp_own_walk *walk)
{
    walk->next--;
    return USP_END_BAD_RETURN_ADDRESS;
}

static enum usp_end step(struct full_walk *full)
{
    struct usp_own_walk *walk = full->walk;
    full->frame = usp_frame_at(USP_HOST, walk->state.pc, USP_VIA_CFI, walk->is_return_address);
    uint64_t address = usp_frame_instruction(&full->frame);
    full->is_in_image = usp_image_find(address, &full->image);
    full->has_record = false;
    if (full->is_in_image && !usp_image_is_whole(&full->image))
        return USP_END_MODULE_MISSING;
    enum usp_landing landing =
        walk->is_return_address ? landing_at(full, walk->state.pc) : USP_LANDING_UNEXAMINED;
    if (landing == USP_LANDING_SIGNAL_TRAMPOLINE) {
        store_kind(full, USP_STORED_SIGNAL);
        return leave_signal_frame(full);
    }
    if (landing == USP_LANDING_CONTEXT_START) {
        store_kind(full, USP_STORED_ROOT);
        return USP_END_ROOT;
    }
    if (walk->is_return_address && walk->state.pc - getauxval(AT_ENTRY) < LONGEST_ENTRY_CODE &&
        landing == USP_LANDING_NO_CALL)
        return drop_frame(walk);
    struct usp_row row;
    enum usp_rule_cfa found =
        full->is_in_image ? usp_image_row(&full->image, address, &row) : USP_RULE_NONE;
    full->has_record = found == USP_RULE_SLOW;
    if (found == USP_RULE_DAMAGED)
        return USP_END_BAD_RULE;
    if (found != USP_RULE_NONE)
        return row.signal_frame && USP_HOST_HAS_LINK ? leave_signal_frame(full)
                                                     : leave_by_record(full, &row);
    if (landing != USP_LANDING_NO_CALL)
        return improvise(full);
    /* A library of coroutines makes their first function return to the start of another. */
    if (usp_image_find(address + 1, &full->image) && usp_image_is_whole(&full->image) &&
        usp_image_row(&full->image, address + 1, &row) == USP_RULE_SLOW)
        return row.rules.registers[row.ra].where == USP_UNDEFINED ? USP_END_ROOT
                                                                  : USP_END_NO_UNWIND_INFO;
    return drop_frame(walk);
}

static void take_four_registers(const struct usp_step_state *state, struct usp_registers *registers)
{
    *registers = (struct usp_registers){.pc = state->pc};
    usp_register_set(registers, USP_HOST_SP, state->sp);
    usp_register_set(registers, USP_HOST_PC, state->pc);
    if (state->fp_known)
        usp_register_set(registers, USP_HOST_FP, state->fp);
    if (USP_HOST_HAS_LINK && state->link_known)
        usp_register_set(registers, USP_X30, state->link);
}

static enum usp_end walk_with_every_register(struct full_walk *full)
{
    struct usp_own_walk *walk = full->walk;
    struct usp_registers *registers = &full->snapshot.registers;
    *registers = (struct usp_registers){.pc = walk->first_registers->pc,
                                        .vector_granules = usp_host_vector_granules()};
    USP_EACH_BIT (number, walk->first_registers->known)
        usp_register_set(registers, number, walk->first_registers->value[number]);
    full->has_every_register = true;
    walk->state = usp_own_step_state(registers);
    walk->is_return_address = false;
    walk->next = walk->first_caller;
    enum usp_end end = USP_END_NOT_YET;
    while (!end)
        end = step(full);
    return end;
}

void usp_finish_own_walk(void *context)
{
    struct usp_own_walk *walk = context;
    struct full_walk full = {
        .walk = walk,
        .snapshot = {.arch = USP_HOST,
                     .space = usp_space_of_unknown_code(),
                     .memory = usp_own_memory(walk),
                     .signature_mask = ~usp_host_address_mask(),
                     .read_code = read_code,
                     .code_context = &full.readable_code},
    };
    while (!walk->end) {
        take_four_registers(&walk->state, &full.snapshot.registers);
        if (!(walk->end = step(&full)))
            walk->end = usp_walk_by_store(walk);
    }
    if (walk->end == USP_END_REGISTER_MISSING)
        walk->end = walk_with_every_register(&full);
}
