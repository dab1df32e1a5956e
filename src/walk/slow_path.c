#include "walk/slow_path.h"

#include "walk/between_calls.h"
#include "walk/improvise.h"
#include "walk/lost_slot.h"
#include "walk/transit.h"
#include "walk/unseen_vdso.h"
#include "walk/walker.h"

enum {
    MOST_STALLS = 2 /* a leaf, called by a function that has moved its link register aside */
};

void usp_slow_path_init(struct usp_slow_path *path, struct usp_rule_cache *cache,
                        const struct usp_snapshot *snapshot, struct usp_stack *stack)
{
    path->cache = cache;
    path->snapshot = snapshot;
    path->stack = stack;
    path->state.registers = snapshot->registers;
    path->state.beyond_copy = 0;
    path->state.address_mask = usp_snapshot_address_mask(snapshot);
    path->stall_count = 0;
    path->frame = stack->count - 1;
    path->first_unconfirmed = 0;
    path->stretches[0].start = snapshot->registers.value[snapshot->arch->sp];
    path->stretch_count = 1;
    path->step = NULL;
}

static struct usp_frame *frame_of(const struct usp_slow_path *path)
{
    return &path->stack->frames[path->frame];
}

static const struct usp_cached_row *row_of_frame(const struct usp_slow_path *path)
{
    return usp_rule_cache_row(path->cache, path->snapshot->space,
                              usp_frame_instruction(frame_of(path)));
}

static enum usp_end catch_up(struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    for (; path->frame + 1 < path->stack->count; path->frame++) {
        const struct usp_cached_row *cached = row_of_frame(path);
        enum usp_end end = cached ? usp_full_step(snapshot->arch, &cached->row, cached->bias,
                                                  &snapshot->memory, &path->state)
                                  : USP_END_BAD_RULE;
        if (end)
            return end;
        path->stall_count = 0;
    }
    return USP_END_NOT_YET;
}

/*
 * SP normally rises. It may stay where a frame holds its return address off
 * the stack, and may fall where the caller is on another stack, but never back into one walked.
 */
static bool makes_progress(struct usp_slow_path *path, const struct usp_row *row, uint64_t sp)
{
    const struct usp_arch *arch = path->snapshot->arch;
    uint64_t old_sp = path->state.registers.value[arch->sp];
    path->stretches[path->stretch_count - 1].end = old_sp + 1;
    if (sp > old_sp)
        return true;
    if (sp == old_sp)
        return (frame_of(path)->is_return_address
                    ? usp_has_link_register(arch) && path->stall_count < MOST_STALLS
                    : !row->signal_frame) &&
               (row->rules.registers[row->ra].where != USP_AT_CFA ||
                row->rules.registers[arch->sp].where != USP_UNSPECIFIED);
    bool measured_from_sp = row->rules.cfa.kind == USP_CFA_REGISTER &&
                            row->rules.cfa.number == arch->sp &&
                            row->rules.registers[arch->sp].where == USP_UNSPECIFIED;
    if (measured_from_sp || path->stretch_count == USP_MOST_STACK_SWITCHES)
        return false;
    for (size_t i = 0; i < path->stretch_count; i++)
        if (usp_range_holds(path->stretches[i], sp))
            return false;
    return true;
}

/* A stale FP, or one that a function without a frame left alone, leads to some other call. */
static bool is_another_call(const struct usp_slow_path *path, uint64_t return_address)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    uint64_t callee;
    if (usp_mapping_is_generated(usp_space_find(snapshot->space, return_address - 1)))
        return false;
    usp_landing_at(snapshot, return_address, &callee);
    return callee && !usp_call_may_lead_to(snapshot, callee, usp_frame_instruction(frame_of(path)));
}

static bool is_credible(const struct usp_slow_path *path, const struct usp_frame *caller,
                        enum usp_landing landing)
{
    const struct usp_mapping *mapping =
        usp_space_find(path->snapshot->space, caller->address - caller->mode_bit - 1);
    if (landing >= USP_LANDING_SIGNAL_TRAMPOLINE)
        return true;
    if (!mapping)
        return false;
    if (!usp_via_is_guess(caller->via))
        return true;
    if (landing == USP_LANDING_UNSEEN)
        return usp_mapping_is_generated(mapping) || usp_is_unseen_vdso(mapping);
    return landing == USP_LANDING_AFTER_CALL &&
           !(caller->via == USP_VIA_FRAME_POINTER && is_another_call(path, caller->address));
}

static bool is_recorded(const struct usp_slow_path *path, uint64_t address)
{
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(path->cache, path->snapshot->space, address);
    return here && !here->obstacle && !usp_via_is_guess(here->rule.via);
}

static enum usp_end add_caller(struct usp_slow_path *path, const struct usp_row *row,
                               uint64_t address)
{
    struct usp_frame caller = usp_frame_at(path->snapshot->arch, address, row->via, false);
    enum usp_landing landing = USP_LANDING_PRESUMED;
    if (row->signal_frame) {
        /* No call leads to a trampoline, and a signal can strike anywhere, even outside the code.
         */
        frame_of(path)->is_return_address &= frame_of(path)->via == USP_VIA_REGISTERS;
        caller.via = USP_VIA_SIGNAL_FRAME;
    } else if (!row->interrupts_caller) {
        bool is_guess = usp_via_is_guess(row->via);
        landing = usp_rule_cache_landing(path->cache, path->snapshot, address, !is_guess);
        if (!is_credible(path, &caller, landing))
            return USP_END_BAD_RETURN_ADDRESS;
        caller.is_return_address =
            landing < USP_LANDING_ENTRY ||
            (landing == USP_LANDING_ENTRY && is_recorded(path, address - caller.mode_bit - 1));
        if (landing != USP_LANDING_UNSEEN)
            path->first_unconfirmed = 0;
        else if (is_guess && !path->first_unconfirmed)
            path->first_unconfirmed = path->stack->count;
    }
    if (!usp_stack_push(path->stack, caller))
        return USP_END_DEPTH_LIMIT;
    return landing == USP_LANDING_CONTEXT_START ? USP_END_ROOT : USP_END_NOT_YET;
}

/*
 * On aarch64 a frame record may lie anywhere in its frame, so it does not tell the caller's SP. The
 * caller's own record does, if its rule says where that is.
 */
static void place_sp_by_record(struct usp_slow_path *path)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_registers *registers = &path->state.registers;
    const struct usp_cached_rule *here = usp_rule_cache_rule(path->cache, path->snapshot->space,
                                                             usp_frame_instruction(frame_of(path)));
    const struct usp_rule *rule = here ? &here->rule : NULL;
    if (!rule || rule->cfa != USP_RULE_SP || rule->fp != USP_RULE_FP_SAVED ||
        rule->ra_offset != (int64_t)rule->fp_offset + arch->word_size ||
        !usp_register_known(registers, arch->fp))
        return;
    uint64_t sp =
        registers->value[arch->fp] - (uint64_t)((int64_t)rule->fp_offset + rule->cfa_offset);
    registers->value[arch->sp] = USP_MAX(registers->value[arch->sp], sp);
}

/* Changes nothing if the row leads to no caller. */
static enum usp_end try_row(struct usp_slow_path *path, const struct usp_row *row, uint64_t bias)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    struct usp_full_state caller = path->state;
    enum usp_end end = usp_full_step(snapshot->arch, row, bias, &snapshot->memory, &caller);
    uint64_t sp = caller.registers.value[snapshot->arch->sp];
    if (!end)
        end = makes_progress(path, row, sp) ? add_caller(path, row, caller.registers.pc)
                                            : USP_END_BAD_RULE;
    if (path->step && !path->step->was_overruled && (!end || !path->step->has_row)) {
        path->step->has_row = true;
        path->step->row = *row;
    }
    if (end)
        return end;
    if (sp < path->state.registers.value[snapshot->arch->sp])
        path->stretches[path->stretch_count++].start = sp;
    path->stall_count =
        sp == path->state.registers.value[snapshot->arch->sp] ? path->stall_count + 1 : 0;
    path->state = caller;
    path->frame++;
    if (row->via == USP_VIA_FRAME_POINTER && usp_has_link_register(snapshot->arch))
        place_sp_by_record(path);
    return USP_END_NOT_YET;
}

static bool is_final(enum usp_end end)
{
    return end == USP_END_NOT_YET || end == USP_END_ROOT || end == USP_END_DEPTH_LIMIT;
}

static enum usp_end try_fallback(struct usp_slow_path *path, const uint8_t *expression,
                                 uint64_t bias)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_row row = {.expressions = {expression, 1 + (size_t)*expression},
                          .ra = arch->ra,
                          .via = USP_VIA_STACK_SWITCH};
    row.rules.cfa.kind = USP_CFA_EXPRESSION;
    USP_EACH_BIT (number, arch->callee_saved)
        row.rules.registers[number].where = USP_UNDEFINED;
    row.rules.registers[arch->ra] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -arch->word_size};
    return try_row(path, &row, bias);
}

/* `otherwise` is the end if no row can be found. */
static enum usp_end improvise(struct usp_slow_path *path, enum usp_end otherwise)
{
    const struct usp_space *space = path->snapshot->space;
    const struct usp_frame frame = *frame_of(path);
    struct usp_cached_row *last =
        &path->cache->improvised[usp_cache_slot(space, frame.address, USP_CACHED_ROW_BITS)];
    enum usp_end end;
    if (frame.is_return_address && last->address == frame.address && last->stamp == space->stamp &&
        is_final(end = try_row(path, &last->row, 0)))
        return end;
    /* What does not follow a call gives no ground to guess from. */
    if (frame.is_return_address &&
        usp_rule_cache_landing(path->cache, path->snapshot, frame.address, false) ==
            USP_LANDING_NO_CALL)
        return otherwise;
    if (frame.is_return_address && usp_ends_thread(path->snapshot, frame.address))
        return USP_END_ROOT;
    struct usp_row rows[USP_MOST_IMPROVISED_ROWS];
    size_t count = usp_improvise(path->snapshot, &frame, &path->state.registers, rows);
    for (size_t i = 0; i < count; i++) {
        end = try_row(path, &rows[i], 0);
        if (!end && frame.is_return_address)
            *last = (struct usp_cached_row){frame.address, space->stamp, 0, rows[i]};
        if (is_final(end) ||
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
        end = try_row(path, &row, 0);
    return is_final(end) ? end : improvise(path, USP_END_MODULE_MISSING);
}

/* glibc's CFI there claims a caller. */
static bool is_in_context_start(const struct usp_slow_path *path)
{
    uint64_t callee;
    uint64_t start =
        usp_function_around(path->snapshot->space, usp_frame_instruction(frame_of(path))).start;
    return start && usp_landing_at(path->snapshot, start, &callee) == USP_LANDING_CONTEXT_START;
}

static bool claims_link_in_call(const struct usp_slow_path *path)
{
    const struct usp_cached_rule *here = usp_rule_cache_rule(path->cache, path->snapshot->space,
                                                             usp_frame_instruction(frame_of(path)));
    return frame_of(path)->is_return_address && here->rule.ra == USP_RULE_RA_IN_LINK;
}

static enum usp_end try_derived_row(struct usp_slow_path *path, enum usp_end otherwise)
{
    uint64_t address = usp_frame_instruction(frame_of(path));
    const struct usp_mapping *mapping = usp_space_find(path->snapshot->space, address);
    uint64_t file_address;
    struct usp_row row;
    bool has_stepped = usp_mapping_file_address(mapping, address, &file_address) &&
                       usp_lazy_table_derived_row(mapping->module->table, file_address, &row) &&
                       try_row(path, &row, address - file_address) == USP_END_NOT_YET;
    return has_stepped ? USP_END_NOT_YET : otherwise;
}

/*
 * The recorded rule leads to no caller. Hand-written code often pushes without saying so, and the
 * instructions themselves then know better.
 */
static enum usp_end overrule(struct usp_slow_path *path, enum usp_end end)
{
    /* The rule may be right, and the sample too poor to follow it. */
    bool is_wrong = end == USP_END_BAD_RETURN_ADDRESS || end == USP_END_BAD_RULE ||
                    (end == USP_END_UNREADABLE_MEMORY && path->snapshot->memory.read) ||
                    claims_link_in_call(path);
    path->stack->met_wrong_rule |= is_wrong;
    if (path->step)
        path->step->was_overruled = is_wrong;
    if (!is_wrong || try_derived_row(path, end) == USP_END_NOT_YET)
        return is_wrong ? USP_END_NOT_YET : end;
    struct usp_row row;
    uint64_t pc = usp_frame_code(path->snapshot, frame_of(path), &path->state.registers);
    bool has_stepped = !frame_of(path)->is_return_address &&
                       usp_row_from_code_ahead(path->snapshot, pc, &row) &&
                       try_row(path, &row, 0) == USP_END_NOT_YET;
    return has_stepped ? USP_END_NOT_YET : end;
}

static enum usp_end leave_thrower(struct usp_slow_path *path, const struct usp_cached_row *cached)
{
    struct usp_row row;
    bool left = usp_row_of_thrower(path->snapshot, &path->state.registers, &cached->row, &row) &&
                try_row(path, &row, cached->bias) == USP_END_NOT_YET;
    return left ? USP_END_NOT_YET : USP_END_MID_SWITCH;
}

/* glibc's CFI for aarch64 has two kinds of such rows. */
static enum usp_end leave_misplaced_cfa(struct usp_slow_path *path,
                                        const struct usp_cached_row *cached)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_row row = cached->row;
    /* longjmp and setcontext measure from the buffer that they load, and say nothing of SP. */
    if (row.rules.cfa.kind != USP_CFA_REGISTER ||
        (row.rules.cfa.number != arch->sp && row.rules.cfa.number != arch->fp))
        return try_derived_row(path, USP_END_MID_SWITCH);
    /* The lazy binder leaves out what the PLT has pushed for it. */
    row.rules.registers[arch->sp] =
        (struct usp_register_rule){.where = USP_CFA_PLUS, .offset = arch->call_alignment};
    enum usp_end end = try_row(path, &row, cached->bias);
    return is_final(end) ? end : overrule(path, end);
}

static enum usp_end leave_by_table(struct usp_slow_path *path)
{
    const struct usp_cached_row *cached = row_of_frame(path);
    if (!cached)
        return USP_END_BAD_RULE;
    enum usp_throw_stage stage = usp_throw_stage(path->snapshot, &cached->row, frame_of(path));
    if (stage == USP_THROW_OVERWRITING)
        return leave_thrower(path, cached);
    if (stage == USP_THROW_LEAVING || (frame_of(path)->via == USP_VIA_REGISTERS &&
                                       usp_is_entering_context(path->snapshot, &cached->row)))
        return USP_END_MID_SWITCH;
    const struct usp_arch *arch = path->snapshot->arch;
    /* Before Linux 5.8 arm64's vDSO gives its trampoline the rules of a plain frame record. */
    if (cached->row.signal_frame && cached->row.ra == arch->link_register) {
        struct usp_row row = usp_signal_row(arch, arch->signal_frames[0].context_offset);
        return try_row(path, &row, 0);
    }
    if (usp_row_saves_link_above_cfa(arch, &cached->row))
        return leave_misplaced_cfa(path, cached);
    enum usp_end end = try_row(path, &cached->row, cached->bias);
    struct usp_row searched;
    if (end == USP_END_UNREADABLE_MEMORY && !path->snapshot->memory.read &&
        usp_search_lost_slot(path->snapshot, frame_of(path), &path->state.registers, &cached->row,
                             &searched))
        return try_row(path, &searched, cached->bias);
    if (is_final(end))
        return end;
    if (cached->row.fallback_cfa) {
        end = try_fallback(path, cached->row.fallback_cfa, cached->bias);
        return is_final(end) ? end : USP_END_NO_UNWIND_INFO;
    }
    if (end == USP_END_BAD_RETURN_ADDRESS && is_in_context_start(path))
        return USP_END_ROOT;
    if (frame_of(path)->via == USP_VIA_REGISTERS && usp_via_is_guess(cached->row.via) &&
        usp_is_newborn_thread(path->cache, path->snapshot))
        return USP_END_ROOT;
    if (!usp_via_is_guess(cached->row.via))
        return overrule(path, end);
    return end == USP_END_BAD_RETURN_ADDRESS || end == USP_END_BAD_RULE ? USP_END_NO_UNWIND_INFO
                                                                        : end;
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
    enum usp_end end = catch_up(path);
    if (end)
        return end;
    return in_vdso    ? leave_unseen_vdso(path)
           : obstacle ? improvise(path, obstacle)
                      : leave_by_table(path);
}

enum usp_end usp_slow_path_doubt(struct usp_slow_path *path)
{
    const struct usp_frame *frame = frame_of(path);
    struct usp_row row;
    if (frame->is_return_address || !usp_has_link_register(path->snapshot->arch))
        return USP_END_NOT_YET;
    /* Its parent's rule would lead it to its parent's caller. */
    if (frame->via == USP_VIA_REGISTERS && usp_is_newborn_thread(path->cache, path->snapshot))
        return USP_END_ROOT;
    if (!usp_code_contradicts_record(path->cache, path->snapshot, frame, &path->state.registers,
                                     &row))
        return USP_END_NOT_YET;
    enum usp_end end = try_row(path, &row, 0);
    return is_final(end) || end == USP_END_STACK_COPY_SHORT ? end : USP_END_NOT_YET;
}

void usp_slow_path_finish(const struct usp_slow_path *path, enum usp_end end)
{
    path->stack->end = path->first_unconfirmed ? USP_END_NO_UNWIND_INFO : end;
    if (path->first_unconfirmed)
        path->stack->count = path->first_unconfirmed;
}
