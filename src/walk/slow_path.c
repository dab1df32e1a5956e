#include "walk/slow_path.h"

#include "rule/step.h"
#include "walk/explanation.h"
#include "walk/fiber_start.h"
#include "walk/unseen_vdso.h"

enum {
    MOST_STALLS = 2, /* a leaf, called by a function that has moved its link register aside */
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
    path->has_skipped_frames = false;
    path->step = NULL;
}

enum usp_end usp_slow_path_catch_up(struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    for (; path->frame + 1 < path->stack->count; path->frame++) {
        const struct usp_cached_row *cached = usp_slow_path_row(path);
        enum usp_end end = cached ? usp_full_step(snapshot->arch, &cached->row, cached->bias,
                                                  &snapshot->memory, &path->state)
                                  : USP_END_BAD_RULE;
        if (end)
            return end;
        path->stall_count = 0;
    }
    return USP_END_NOT_YET;
}

static bool is_measured_from_sp(const struct usp_arch *arch, const struct usp_row *row)
{
    return usp_cfa_is_from(&row->rules.cfa, arch->sp) &&
           row->rules.registers[arch->sp].where == USP_UNSPECIFIED;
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
        return (usp_slow_path_frame(path)->is_return_address
                    ? (usp_has_link_register(arch) || usp_via_is_guess(row->via)) &&
                          path->stall_count < MOST_STALLS
                    : !row->signal_frame) &&
               (row->rules.registers[row->ra].where != USP_AT_CFA ||
                row->rules.registers[arch->sp].where != USP_UNSPECIFIED);
    if (is_measured_from_sp(arch, row))
        return false;
    for (size_t i = 0; i < path->stretch_count; i++)
        if (usp_range_holds(path->stretches[i], sp))
            return false;
    return true;
}

/*
 * A stale FP, or one that a function without a frame left alone, leads to some other call. So may a
 * row for generated code, which can have been rewritten since the sample.
 */
static bool is_another_call(const struct usp_slow_path *path, const struct usp_frame *caller)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    uint64_t address = usp_frame_instruction(usp_slow_path_frame(path));
    bool is_by_fp = caller->via == USP_VIA_FRAME_POINTER;
    bool leaves_generated_code = (is_by_fp || caller->via == USP_VIA_CODE_ANALYSIS) &&
                                 usp_is_generated(snapshot->space, address);
    uint64_t callee;
    if ((!is_by_fp && !leaves_generated_code) ||
        usp_is_generated(snapshot->space, usp_frame_instruction(caller)))
        return false;
    usp_landing_at(snapshot, caller->address, &callee);
    return callee && ((is_by_fp && !usp_call_may_lead_to(snapshot, callee, address)) ||
                      (leaves_generated_code && !usp_may_jump_to_generated_code(snapshot, callee)));
}

static bool is_credible(const struct usp_slow_path *path, const struct usp_frame *caller,
                        bool is_guess, enum usp_landing landing)
{
    const struct usp_mapping *mapping =
        usp_space_find(path->snapshot->space, caller->address - caller->mode_bit - 1);
    if (landing >= USP_LANDING_SIGNAL_TRAMPOLINE)
        return true;
    if (!mapping)
        return false;
    if (!is_guess)
        return true;
    if (landing == USP_LANDING_UNSEEN)
        return !usp_via_is_guess(caller->via) || usp_mapping_is_generated(mapping) ||
               usp_is_unseen_vdso(mapping);
    return landing == USP_LANDING_AFTER_CALL && !is_another_call(path, caller);
}

static enum usp_end add_caller(struct usp_slow_path *path, const struct usp_row *row,
                               const struct usp_registers *registers)
{
    uint64_t address = registers->pc;
    struct usp_frame caller = usp_frame_at(path->snapshot->arch, address, row->via, false);
    enum usp_landing landing = USP_LANDING_PRESUMED;
    if (row->signal_frame) {
        /* A sample inside sigreturn may have the restored SP, and still the trampoline's PC. */
        if (usp_slow_path_frame(path)->via == USP_VIA_REGISTERS &&
            !usp_memory_is_whole(&path->snapshot->memory) &&
            !usp_space_find(path->snapshot->space, address))
            return USP_END_MID_SWITCH;
        if (path->frame && usp_is_revived_handler(
                               path->snapshot, usp_slow_path_frame(path) - 1,
                               path->state.registers.value[path->snapshot->arch->sp], registers)) {
            path->stack->count = path->frame--;
            return USP_END_ROOT;
        }
        /* No call leads to a trampoline, and a signal can strike even outside the code. */
        usp_slow_path_frame(path)->is_return_address &=
            usp_slow_path_frame(path)->via == USP_VIA_REGISTERS;
        caller.via = USP_VIA_SIGNAL_FRAME;
    } else if (!row->interrupts_caller) {
        bool is_guess = usp_needs_call(row->via, row->rules.registers[row->ra].where <= USP_SAME);
        landing = usp_rule_cache_landing(path->cache, path->snapshot, address, !is_guess);
        enum usp_end start = landing == USP_LANDING_ENTRY || landing == USP_LANDING_NO_CALL
                                 ? usp_end_at_fiber_start(path->cache, path->snapshot,
                                                          usp_slow_path_frame(path), row, registers)
                                 : USP_END_NOT_YET;
        if (start == USP_END_STACK_COPY_SHORT)
            return start;
        if (start == USP_END_ROOT) {
            path->stack->is_of_fiber = true;
            path->first_unconfirmed = 0;
            if (landing == USP_LANDING_NO_CALL)
                return USP_END_ROOT;
            landing = USP_LANDING_CONTEXT_START;
        }
        if (!is_credible(path, &caller, is_guess, landing))
            return USP_END_BAD_RETURN_ADDRESS;
        caller.is_return_address =
            landing < USP_LANDING_ENTRY ||
            (landing == USP_LANDING_ENTRY &&
             usp_is_recorded(path->cache, path->snapshot->space, address - caller.mode_bit - 1));
        if (landing != USP_LANDING_UNSEEN)
            path->first_unconfirmed = 0;
        else if (usp_via_is_guess(row->via) && !path->first_unconfirmed)
            path->first_unconfirmed = path->stack->count;
    }
    if (!usp_stack_push(path->stack, caller))
        return USP_END_DEPTH_LIMIT;
    return landing == USP_LANDING_CONTEXT_START ? USP_END_ROOT : USP_END_NOT_YET;
}

/* A function may save FP beside the link register, and yet leave it pointing to a caller's. */
static bool may_set_frame_pointer(const struct usp_snapshot *snapshot, uint64_t address)
{
    enum {
        MOST_INSTRUCTIONS = 1024
    };
    const struct usp_arch *arch = snapshot->arch;
    struct usp_range function = usp_function_around(snapshot->space, address);
    for (unsigned i = 0; i < MOST_INSTRUCTIONS && function.start < function.end; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, function.start);
        const struct usp_operation *move = &next.operations[0];
        if (move->kind == USP_OP_SET && move->value == arch->fp && move->base == arch->sp)
            return true;
        function.start += next.length;
    }
    return function.start < function.end;
}

void usp_slow_path_place_sp(struct usp_slow_path *path)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_registers *registers = &path->state.registers;
    const struct usp_cached_rule *here = usp_slow_path_rule(path);
    const struct usp_rule *rule = here ? &here->rule : NULL;
    if (!rule || rule->cfa != USP_RULE_SP || !usp_rule_has_frame_record(rule, arch->word_size) ||
        !usp_register_known(registers, arch->fp))
        return;
    uint64_t sp =
        registers->value[arch->fp] - (uint64_t)((int64_t)rule->fp_offset + rule->cfa_offset);
    if (sp > registers->value[arch->sp] &&
        may_set_frame_pointer(path->snapshot, usp_frame_instruction(usp_slow_path_frame(path))))
        registers->value[arch->sp] = sp;
}

static void begin_stretch(struct usp_slow_path *path, uint64_t sp)
{
    if (path->stretch_count == USP_MOST_STACK_SWITCHES)
        memmove(path->stretches, path->stretches + 1,
                --path->stretch_count * sizeof *path->stretches);
    path->stretches[path->stretch_count++].start = sp;
}

/* Moves on to the caller that `row` has led to, if it is credible. */
static enum usp_end advance(struct usp_slow_path *path, const struct usp_row *row,
                            const struct usp_full_state *caller)
{
    const struct usp_arch *arch = path->snapshot->arch;
    uint64_t old_sp = path->state.registers.value[arch->sp];
    uint64_t sp = caller->registers.value[arch->sp];
    enum usp_end end = makes_progress(path, row, sp) ? add_caller(path, row, &caller->registers)
                                                     : USP_END_BAD_RULE;
    if (end)
        return end;
    /* What lies between two stacks has not been walked. */
    if (sp < old_sp || row->signal_frame ||
        (sp - old_sp > USP_LARGEST_FRAME_ON_SWITCH && !is_measured_from_sp(arch, row)))
        begin_stretch(path, sp);
    path->stall_count = sp == old_sp ? path->stall_count + 1 : 0;
    path->has_skipped_frames |= row->skips_frames && !row->fallback_cfa;
    path->state = *caller;
    path->frame++;
    if (row->via == USP_VIA_FRAME_POINTER && usp_has_link_register(arch))
        usp_slow_path_place_sp(path);
    return USP_END_NOT_YET;
}

enum usp_end usp_slow_path_try(struct usp_slow_path *path, const struct usp_row *row, uint64_t bias)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    struct usp_full_state caller = path->state;
    enum usp_end end = usp_full_step(snapshot->arch, row, bias, &snapshot->memory, &caller)
                           ?: advance(path, row, &caller);
    if (path->step && !path->step->was_overruled && (!end || !path->step->has_row)) {
        path->step->has_row = true;
        path->step->row = *row;
    }
    return end;
}

enum usp_end usp_slow_path_arrive(struct usp_slow_path *path, const struct usp_registers *caller,
                                  enum usp_via via)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    struct usp_full_state state = {.registers = *caller, .address_mask = path->state.address_mask};
    state.registers.pc &= state.address_mask;
    state.registers.known &= ~usp_volatile_registers(arch);
    state.registers.mode = USP_MODE_UNKNOWN;
    size_t index = path->stack->count;
    enum usp_end end = advance(path, &row, &state);
    if (index < path->stack->count)
        path->stack->frames[index].via = (uint8_t)via;
    return end;
}

bool usp_slow_path_switch(struct usp_slow_path *path, const struct usp_registers *caller,
                          bool is_return_address)
{
    const struct usp_arch *arch = path->snapshot->arch;
    if ((is_return_address && usp_rule_cache_landing(path->cache, path->snapshot, caller->pc,
                                                     false) != USP_LANDING_AFTER_CALL) ||
        !usp_stack_push(path->stack,
                        usp_frame_at(arch, caller->pc, USP_VIA_STACK_SWITCH, is_return_address)))
        return false;
    path->state.registers = *caller;
    path->state.beyond_copy = 0;
    path->frame++;
    path->first_unconfirmed = 0;
    path->stretches[0].start = caller->value[arch->sp];
    path->stretch_count = 1;
    path->stall_count = 0;
    return true;
}

void usp_slow_path_finish(const struct usp_slow_path *path, enum usp_end end)
{
    if (end == USP_END_ROOT && path->has_skipped_frames)
        end = USP_END_RUNTIME_FRAMES_MISSING;
    path->stack->end = path->first_unconfirmed ? USP_END_NO_UNWIND_INFO : end;
    if (path->first_unconfirmed)
        path->stack->count = path->first_unconfirmed;
}
