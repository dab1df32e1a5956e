#include "walk/row_choice.h"

#include "walk/between_calls.h"
#include "walk/borrowed_frame.h"
#include "walk/context_switch.h"
#include "walk/explanation.h"
#include "walk/generated.h"
#include "walk/improvise.h"
#include "walk/lost_base.h"
#include "walk/lost_slot.h"
#include "walk/throw.h"
#include "walk/transit.h"
#include "walk/unseen_vdso.h"

static enum usp_end try_fallback(struct usp_slow_path *path, const struct usp_cached_row *cached)
{
    const uint8_t *expression = cached->row.fallback_cfa;
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_row row = {.expressions = {expression, 1 + (size_t)*expression},
                          .ra = arch->ra,
                          .via = USP_VIA_STACK_SWITCH,
                          .skips_frames = cached->row.skips_frames};
    row.rules.cfa.kind = USP_CFA_EXPRESSION;
    row.rules.registers[arch->sp] =
        (struct usp_register_rule){.where = USP_CFA_PLUS, .offset = cached->row.fallback_gap};
    usp_row_lose(&row, arch->callee_saved);
    row.rules.registers[arch->ra] = usp_saved_at(-arch->word_size);
    return usp_slow_path_try(path, &row, cached->bias);
}

/* `otherwise` is the end if no row can be found. */
static enum usp_end improvise(struct usp_slow_path *path, enum usp_end otherwise)
{
    const struct usp_space *space = path->snapshot->space;
    const struct usp_frame frame = *usp_slow_path_frame(path);
    struct usp_improvised_row *last =
        &path->cache->improvised[usp_cache_slot(space, frame.address, USP_CACHED_ROW_BITS)];
    bool is_generated = usp_is_generated(space, usp_frame_instruction(&frame));
    uint32_t code_hash = is_generated && frame.is_return_address
                             ? usp_hash_of_code_around(path->snapshot, frame.address)
                             : 0;
    enum usp_end end;
    /* Code that is gone, as after an exit, is taken to be what was last seen there. */
    if (frame.is_return_address && last->address == frame.address && last->stamp == space->stamp &&
        (!code_hash || code_hash == last->code_hash) &&
        !(is_generated && last->row.via == USP_VIA_FRAME_POINTER &&
          usp_guess_is_unsafe(path, &last->row)) &&
        usp_end_is_final(end = usp_slow_path_try(path, &last->row, 0)))
        return end;
    /* What does not follow a call gives no ground to guess from. */
    if (frame.is_return_address &&
        usp_rule_cache_landing(path->cache, path->snapshot, frame.address, false) ==
            USP_LANDING_NO_CALL)
        return otherwise;
    if ((frame.is_return_address && usp_ends_thread(path->snapshot, frame.address)) ||
        (!is_generated && usp_is_in_context_start(path->snapshot, usp_frame_instruction(&frame))))
        return USP_END_ROOT;
    struct usp_row rows[USP_MOST_IMPROVISED_ROWS];
    size_t proved;
    size_t count = usp_improvise(path->snapshot, &frame, &path->state.registers, rows, &proved);
    for (size_t i = 0; i <= count; i++) {
        /* The slower proofs come before the guesses. In a switch of contexts FP may be either's. */
        if (i == proved && (is_generated || (i < count && !frame.is_return_address)) &&
            (end = is_generated ? usp_leave_generated_code(path, otherwise)
                                : usp_leave_context_switch(path, otherwise)) != otherwise)
            return end;
        if (i == count || (i >= proved && is_generated && usp_guess_is_unsafe(path, &rows[i])))
            continue;
        end = usp_slow_path_try(path, &rows[i], 0);
        if (!end && i >= proved && is_generated && path->snapshot->arch == &usp_arch_aarch64)
            usp_slow_path_place_sp(path);
        if (!end && frame.is_return_address)
            *last = (struct usp_improvised_row){frame.address, space->stamp, code_hash, rows[i]};
        if (usp_end_is_final(end) ||
            (end == USP_END_STACK_COPY_SHORT && rows[i].via != USP_VIA_FRAME_POINTER))
            return end;
    }
    return otherwise;
}

static enum usp_end leave_unseen_vdso(struct usp_slow_path *path)
{
    struct usp_row row;
    enum usp_end end = USP_END_MODULE_MISSING;
    if (usp_unseen_vdso_row(path->snapshot, path->stack, &path->state.registers, &row))
        end = usp_slow_path_try(path, &row, 0);
    return usp_end_is_final(end) ? end : improvise(path, USP_END_MODULE_MISSING);
}

static bool claims_link_in_call(const struct usp_slow_path *path)
{
    const struct usp_cached_rule *here = usp_slow_path_rule(path);
    return usp_slow_path_frame(path)->is_return_address && here &&
           here->rule.ra == USP_RULE_RA_IN_LINK;
}

static enum usp_end try_derived_row(struct usp_slow_path *path, enum usp_end otherwise)
{
    uint64_t address = usp_frame_instruction(usp_slow_path_frame(path));
    const struct usp_mapping *mapping = usp_space_find(path->snapshot->space, address);
    uint64_t file_address;
    struct usp_row row;
    bool has_stepped = usp_mapping_file_address(mapping, address, &file_address) &&
                       usp_lazy_table_derived_row(mapping->module->table, file_address, &row) &&
                       usp_slow_path_try(path, &row, address - file_address) == USP_END_NOT_YET;
    return has_stepped ? USP_END_NOT_YET : otherwise;
}

/*
 * The recorded rule leads to no caller. Hand-written code often pushes without saying so, and the
 * instructions themselves then know better.
 */
static enum usp_end overrule(struct usp_slow_path *path, const struct usp_row *record,
                             enum usp_end end)
{
    /* The rule may be right, and the sample too poor to follow it. */
    bool is_wrong =
        end == USP_END_BAD_RETURN_ADDRESS || end == USP_END_BAD_RULE ||
        (end == USP_END_UNREADABLE_MEMORY && usp_memory_is_whole(&path->snapshot->memory)) ||
        claims_link_in_call(path);
    path->stack->met_wrong_rule |= is_wrong;
    if (path->step)
        path->step->was_overruled = is_wrong;
    if (!is_wrong)
        return end;
    if (try_derived_row(path, end) == USP_END_NOT_YET)
        return USP_END_NOT_YET;
    const struct usp_frame *frame = usp_slow_path_frame(path);
    const struct usp_registers *registers = &path->state.registers;
    struct usp_row row;
    if (!frame->is_return_address &&
        usp_row_from_code_ahead(path->snapshot, usp_frame_code(path->snapshot, frame, registers),
                                &row) &&
        usp_slow_path_try(path, &row, 0) == USP_END_NOT_YET)
        return USP_END_NOT_YET;
    /* LuaJIT's record says nothing of the frames of its traces, in which its exit handler runs. */
    bool has_stepped = (usp_search_moved_slot(path->snapshot, frame, registers, record, &row) ||
                        usp_find_borrowed_frame(path, usp_frame_instruction(frame), &row)) &&
                       usp_slow_path_try(path, &row, 0) == USP_END_NOT_YET;
    return has_stepped ? USP_END_NOT_YET : end;
}

static enum usp_end leave_throw(struct usp_slow_path *path, const struct usp_cached_row *cached,
                                enum usp_throw_stage stage)
{
    const struct usp_registers *registers = &path->state.registers;
    struct usp_row row;
    bool has_row = stage == USP_THROW_OVERWRITING
                       ? usp_row_of_thrower(path->snapshot, registers, &cached->row, &row)
                       : usp_row_of_catcher(path->snapshot, registers, &cached->row, &row);
    bool left = has_row && usp_slow_path_try(path, &row, cached->bias) == USP_END_NOT_YET;
    return left ? USP_END_NOT_YET : USP_END_MID_SWITCH;
}

static enum usp_end leave_misplaced_cfa(struct usp_slow_path *path,
                                        const struct usp_cached_row *cached)
{
    struct usp_row row = cached->row;
    if (!usp_mend_misplaced_cfa(path->snapshot->arch, &row))
        return try_derived_row(path, USP_END_MID_SWITCH);
    enum usp_end end = usp_slow_path_try(path, &row, cached->bias);
    return usp_end_is_final(end) ? end : overrule(path, &cached->row, end);
}

/* The table's row has been tried, and gave `end`. */
static enum usp_end leave_despite_row(struct usp_slow_path *path,
                                      const struct usp_cached_row *cached, enum usp_end end)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_frame *frame = usp_slow_path_frame(path);
    if (cached->row.fallback_cfa) {
        end = try_fallback(path, cached);
        return usp_end_is_final(end) ? end : USP_END_NO_UNWIND_INFO;
    }
    if ((end == USP_END_BAD_RETURN_ADDRESS &&
         usp_is_in_context_start(snapshot, usp_frame_instruction(frame))) ||
        (frame->is_return_address && usp_ends_thread(snapshot, frame->address)))
        return USP_END_ROOT;
    if (frame->via == USP_VIA_REGISTERS && usp_via_is_guess(cached->row.via) &&
        usp_is_newborn_thread(path->cache, snapshot))
        return USP_END_ROOT;
    if (!usp_via_is_guess(cached->row.via))
        return overrule(path, &cached->row, end);
    return end == USP_END_BAD_RETURN_ADDRESS || end == USP_END_BAD_RULE ? USP_END_NO_UNWIND_INFO
                                                                        : end;
}

static enum usp_end leave_without_base(struct usp_slow_path *path, struct usp_cached_row at)
{
    enum usp_via via;
    if (!usp_recover_base(path, &at, &via))
        return leave_despite_row(path, &at, USP_END_REGISTER_MISSING);
    enum usp_end end = usp_slow_path_try(path, &at.row, at.bias);
    if (!end)
        usp_slow_path_frame(path)->via = (uint8_t)via;
    return end;
}

/*
 * OCaml marks the functions that switch stacks as signal frames, so that gdb lets SP fall there.
 * They restore no context, and return to a call.
 */
static bool is_false_signal_frame(const struct usp_slow_path *path,
                                  const struct usp_cached_row *cached, struct usp_row *plain)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_register_rule *rules = cached->row.rules.registers;
    if (!cached->row.signal_frame || rules[snapshot->arch->sp].where ||
        rules[cached->row.ra].where > USP_AT_CFA ||
        usp_is_in_trampoline(snapshot, usp_slow_path_frame(path)->address, plain))
        return false;
    *plain = cached->row;
    plain->signal_frame = false;
    struct usp_full_state caller = path->state;
    return usp_full_step(snapshot->arch, plain, cached->bias, &snapshot->memory, &caller) ||
           usp_rule_cache_landing(path->cache, snapshot, caller.registers.pc, false) ==
               USP_LANDING_AFTER_CALL ||
           !usp_space_find(snapshot->space, caller.registers.pc);
}

static enum usp_end leave_by_table(struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_frame *frame = usp_slow_path_frame(path);
    const struct usp_cached_row *cached = usp_slow_path_row(path);
    if (!cached)
        return USP_END_BAD_RULE;
    struct usp_cached_row plain;
    if (is_false_signal_frame(path, cached, &plain.row)) {
        plain.bias = cached->bias;
        cached = &plain;
    }
    enum usp_throw_stage stage = usp_throw_stage(snapshot, &cached->row, frame);
    if (stage != USP_THROW_NONE)
        return leave_throw(path, cached, stage);
    if (frame->via == USP_VIA_REGISTERS && usp_is_entering_context(snapshot, &cached->row))
        return USP_END_MID_SWITCH;
    if (usp_row_forgets_context_pc(arch, &cached->row))
        return USP_END_MID_SWITCH;
    if (usp_throw_has_unwound_frame(snapshot, &path->state.registers, &cached->row))
        return USP_END_MID_SWITCH;
    /* Before Linux 5.8 arm64's vDSO gives its trampoline the rules of a plain frame record. */
    if (cached->row.signal_frame && cached->row.ra == arch->link_register) {
        struct usp_row row = usp_signal_row(arch, arch->signal_frames[0].context_offset);
        return usp_slow_path_try(path, &row, 0);
    }
    if (usp_row_saves_link_above_cfa(arch, &cached->row))
        return leave_misplaced_cfa(path, cached);
    enum usp_end end = usp_slow_path_try(path, &cached->row, cached->bias);
    if (end == USP_END_REGISTER_MISSING)
        return leave_without_base(path, *cached);
    struct usp_row searched;
    if (end == USP_END_UNREADABLE_MEMORY && !usp_memory_is_whole(&snapshot->memory) &&
        usp_search_lost_slot(snapshot, frame, &path->state.registers, &cached->row, &searched))
        return usp_slow_path_try(path, &searched, cached->bias);
    return usp_end_is_final(end) ? end : leave_despite_row(path, cached, end);
}

enum usp_end usp_slow_path_step(struct usp_slow_path *path)
{
    const struct usp_frame *last = &path->stack->frames[path->stack->count - 1];
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(path->cache, path->snapshot->space, usp_frame_instruction(last));
    enum usp_end obstacle = here ? here->obstacle : USP_END_UNMAPPED_ADDRESS;
    bool in_vdso =
        obstacle == USP_END_MODULE_MISSING &&
        usp_is_unseen_vdso(usp_space_find(path->snapshot->space, usp_frame_instruction(last)));
    if ((obstacle == USP_END_MODULE_MISSING && !in_vdso) || obstacle == USP_END_BAD_RULE)
        return obstacle;
    enum usp_end end = usp_slow_path_catch_up(path);
    if (end)
        return end;
    return in_vdso    ? leave_unseen_vdso(path)
           : obstacle ? improvise(path, obstacle)
                      : leave_by_table(path);
}

/*
 * aarch64's swapcontext calls setcontext, and has by then lost track of its own caller. The context
 * that is being entered then takes the place of swapcontext's frame, which is the second.
 */
static enum usp_end replace_second_frame(struct usp_slow_path *path, enum usp_end otherwise)
{
    struct usp_stack *stack = path->stack;
    size_t index = --stack->count;
    struct usp_frame second = stack->frames[index];
    struct usp_slow_path first;
    usp_slow_path_init(&first, path->cache, path->snapshot, stack);
    enum usp_end end = usp_leave_context_switch(&first, otherwise);
    if (stack->count > index && stack->frames[index].via == USP_VIA_STACK_SWITCH) {
        *path = first;
        return end;
    }
    stack->frames[index] = second;
    stack->count = index + 1;
    return end == USP_END_MID_SWITCH ? end : otherwise;
}

/* Nothing has switched in such a frame. The walker tries each length in turn. */
static bool may_need_vector_length(const struct usp_slow_path *path)
{
    const struct usp_cached_row *cached = usp_slow_path_row(path);
    return path->snapshot->arch->has_scalable_vectors && !path->state.registers.vector_granules &&
           cached && cached->row.rules.cfa.kind == USP_CFA_EXPRESSION;
}

/* Its way out looks like a switch, but the registers that it would load are still changing. */
static bool is_unwound_by_throw(const struct usp_slow_path *path)
{
    const struct usp_cached_row *cached = usp_slow_path_row(path);
    return cached &&
           usp_throw_has_unwound_frame(path->snapshot, &path->state.registers, &cached->row);
}

enum usp_end usp_slow_path_reconsider(struct usp_slow_path *path, size_t first, enum usp_end end)
{
    struct usp_stack *stack = path->stack;
    const struct usp_frame *last = &stack->frames[stack->count - 1];
    bool has_link = usp_has_link_register(path->snapshot->arch);
    if (usp_end_is_final(end) || path->first_unconfirmed ||
        (last->is_return_address && (!has_link || end == USP_END_STACK_COPY_SHORT)) ||
        usp_slow_path_catch_up(path) || is_unwound_by_throw(path) ||
        (end == USP_END_REGISTER_MISSING && may_need_vector_length(path)))
        return end;
    bool has_lost_link =
        stack->count == first + 2 && last->via != USP_VIA_STACK_SWITCH && claims_link_in_call(path);
    enum usp_end other = has_lost_link ? replace_second_frame(path, end) : end;
    if (other == end)
        other = usp_leave_context_switch(path, end);
    /* No record is to blame for what none can say. */
    if (other != end)
        stack->met_wrong_rule = false;
    return other;
}

static enum usp_end doubt_root(struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(path->cache, snapshot->space, snapshot->registers.pc);
    if (here && here->rule.ra == USP_RULE_RA_UNDEFINED && usp_is_about_to_return(snapshot)) {
        struct usp_row row = usp_row_near_entry(snapshot->arch, 0);
        usp_slow_path_try(path, &row, 0);
    }
    return USP_END_NOT_YET;
}

enum usp_end usp_slow_path_doubt(struct usp_slow_path *path)
{
    const struct usp_frame *frame = usp_slow_path_frame(path);
    struct usp_row row;
    if (path->snapshot->arch == &usp_arch_i386 && frame->via == USP_VIA_REGISTERS)
        return doubt_root(path);
    if (frame->is_return_address || !usp_has_link_register(path->snapshot->arch))
        return USP_END_NOT_YET;
    /* Its parent's rule would lead it to its parent's caller. */
    if (frame->via == USP_VIA_REGISTERS && usp_is_newborn_thread(path->cache, path->snapshot))
        return USP_END_ROOT;
    enum usp_doubt doubt =
        usp_doubt_record(path->cache, path->snapshot, frame, &path->state.registers, &row);
    if (doubt == USP_RECORD_OF_ROOT)
        return USP_END_ROOT;
    if (doubt != USP_RECORD_CONTRADICTED)
        return doubt == USP_RECORD_LINK_LOST ? USP_END_REGISTER_MISSING : USP_END_NOT_YET;
    enum usp_end end = usp_slow_path_try(path, &row, 0);
    return usp_end_is_final(end) || end == USP_END_STACK_COPY_SHORT ? end : USP_END_NOT_YET;
}
