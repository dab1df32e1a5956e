#include "runtime/hotspot/flow_analysis.h"

#include "cfi/code/frame_state.h"
#include "runtime/hotspot/routines.h"

enum {
    LARGEST_ROUTINE = 256 << 10,
    MOST_PENDING = 4096,
};

struct branch {
    uint64_t pc;
    struct usp_frame_state state;
    bool has_framed;  /* this path has had a frame pointer */
    bool is_entering; /* this path is building an interpreted frame */
};

struct analysis {
    const struct usp_jvm *jvm;
    /* A copy that treats the method and sender SP registers as callee-saved. */
    struct usp_arch arch;
    struct usp_range routine;
    struct usp_bytes code;
    uint64_t goal;
    bool *visited;          /* by offset */
    struct branch *pending; /* stb_ds array */
    /* The state that is assumed for code that no branch leads to. */
    struct branch at_unseen_entry;
    bool may_have_switches;
};

enum usp_entry_kind usp_entry_kind_of(const struct usp_blob *blob,
                                      const struct usp_routine *routine)
{
    if (blob->kind != USP_BLOB_INTERPRETER)
        return blob->kind == USP_BLOB_EXCEPTION ? USP_ENTERED_BY_THROW : USP_ENTERED_BY_CALL;
    if (strstr(routine->name, "method entry point"))
        return USP_ENTERED_TO_INTERPRET;
    return strstr(routine->name, "signature handler") || strstr(routine->name, "result handlers")
               ? USP_ENTERED_BY_CALL
               : USP_ENTERED_INTERPRETING;
}

static struct usp_value slot_of_frame(int slot)
{
    return (struct usp_value){(slot - 2) * USP_JVM_WORD, USP_VALUE_CFA};
}

static struct usp_frame_state state_at_start(const struct analysis *analysis,
                                             enum usp_entry_kind entry_kind)
{
    const struct usp_arch *arch = &analysis->arch;
    const struct usp_jvm_layout *layout = &analysis->jvm->layout;
    struct usp_frame_state state = {.compared_with_sp = USP_NO_REGISTER};
    if (entry_kind == USP_ENTERED_BY_THROW) {
        state.registers[arch->sp] = (struct usp_value){0, USP_VALUE_CFA};
        state.registers[arch->fp] = usp_callers_value(arch->fp);
        state.registers[layout->throwing_pc_register] = usp_callers_value(arch->ra);
        if (usp_has_link_register(arch))
            state.registers[arch->link_register] = usp_callers_value(arch->ra);
    } else if (entry_kind == USP_ENTERED_INTERPRETING) {
        state.registers[arch->sp] = (struct usp_value){0, USP_VALUE_DYNAMIC};
        state.registers[arch->fp] = state.saved_at[arch->fp] = slot_of_frame(0);
        state.saved_at[arch->ra] = slot_of_frame(1);
        state.saved_at[layout->sender_sp_register] = slot_of_frame(USP_JVM_SENDER_SP_SLOT);
        state.saved_at[layout->method_register] = slot_of_frame(USP_JVM_METHOD_SLOT);
    } else {
        state = usp_frame_state_at_entry(arch);
    }
    return state;
}

static bool has_frame_pointer(const struct usp_arch *arch, const struct usp_frame_state *state)
{
    return state->saved_at[arch->fp].base &&
           usp_values_equal(state->registers[arch->fp], state->saved_at[arch->fp]);
}

/* Code that aligns SP without saving the old value must know that SP is already aligned. */
static bool realigns_in_vain(const struct usp_arch *arch, const struct usp_instruction *instruction,
                             const struct usp_frame_state *state)
{
    struct usp_value sp = state->registers[arch->sp];
    for (unsigned number = 0; number < arch->register_count; number++)
        if (number != arch->sp && state->registers[number].base == USP_VALUE_CFA)
            return false;
    return instruction->clobbered == USP_BIT(arch->sp) && sp.base == USP_VALUE_CFA &&
           sp.offset % arch->call_alignment == 0 && state->saved_at[arch->ra].base;
}

static bool is_whole_interpreted_frame(const struct analysis *analysis,
                                       const struct usp_frame_state *state)
{
    const struct usp_jvm_layout *layout = &analysis->jvm->layout;
    struct usp_value fp = state->registers[analysis->arch.fp];
    struct usp_value method = state->saved_at[layout->method_register];
    struct usp_value sender_sp = state->saved_at[layout->sender_sp_register];
    return has_frame_pointer(&analysis->arch, state) && method.base == fp.base &&
           method.offset == fp.offset + USP_JVM_METHOD_SLOT * USP_JVM_WORD && sender_sp.base;
}

static void apply(const struct analysis *analysis, struct usp_instruction instruction,
                  struct branch *path)
{
    const struct usp_arch *arch = &analysis->arch;
    struct usp_frame_state *state = &path->state;
    if (realigns_in_vain(arch, &instruction, state))
        return;
    instruction.clobbered = (uint32_t)usp_instruction_clobbers(analysis->jvm->arch, &instruction);
    if (instruction.flow == USP_FLOW_CALL)
        instruction.flow = USP_FLOW_NEXT;
    path->has_framed |= has_frame_pointer(arch, state);
    bool reloads_fp = false;
    struct usp_value sp = state->registers[arch->sp];
    struct usp_value anchor = {0};
    struct usp_value anchor_at = {0};
    for (size_t i = 0; i < USP_MOST_OPERATIONS; i++) {
        const struct usp_operation *operation = &instruction.operations[i];
        if (operation->base != arch->sp || operation->value >= arch->register_count)
            continue;
        reloads_fp |= operation->kind == USP_OP_LOAD && operation->value == arch->fp;
        if (operation->kind == USP_OP_STORE && sp.base == USP_VALUE_DYNAMIC &&
            state->registers[operation->value].base == USP_VALUE_CFA) {
            anchor_at = (struct usp_value){sp.offset + operation->offset, sp.base};
            anchor = state->registers[operation->value];
        }
        /* Adapters move the return address, and then reuse its old slot. */
        if (operation->kind == USP_OP_STORE &&
            !(path->has_framed && state->saved_at[arch->fp].base) &&
            usp_values_equal(state->registers[operation->value], usp_callers_value(arch->ra)))
            state->saved_at[arch->ra] = (struct usp_value){0};
    }
    usp_frame_state_apply(arch, &instruction, state);
    /* Unlike compiled code, a stub may reuse its frame pointer once it has saved its SP. */
    if (anchor.base && !state->anchor.base) {
        state->anchor = anchor;
        state->anchor_at = anchor_at;
    }
    /* If the value loaded was not the caller's FP, it was this frame's own, saved for a while. */
    if (path->has_framed && reloads_fp && !state->registers[arch->fp].base)
        state->registers[arch->fp] = state->saved_at[arch->fp];
    /* The frame is complete, so only FP matters from here on, and SP can be forgotten. */
    if (path->is_entering && is_whole_interpreted_frame(analysis, state)) {
        *state = state_at_start(analysis, USP_ENTERED_INTERPRETING);
        path->is_entering = false;
    }
}

static void branch_to(struct analysis *analysis, uint64_t pc, struct branch path)
{
    path.pc = pc;
    if (usp_range_holds(analysis->routine, pc) && arrlenu(analysis->pending) < MOST_PENDING)
        arrput(analysis->pending, path);
}

/* The interpreter calls into its own routine, to get a return address onto the stack. */
static void call_within(struct analysis *analysis, uint64_t pc, struct branch path)
{
    const struct usp_arch *arch = &analysis->arch;
    struct usp_instruction push = {0};
    if (usp_has_link_register(arch))
        push.clobbered = 1U << arch->link_register;
    else
        usp_instruction_add(&push, USP_OP_SET, arch->sp, arch->sp, -USP_JVM_WORD);
    usp_frame_state_apply(arch, &push, &path.state);
    branch_to(analysis, pc, path);
}

/*
 * Follows one path, and returns whether it has reached the goal. The first path to reach an
 * instruction decides the state there. A loop that pushes therefore leaves SP wrong, but only
 * relative to what was stored before the loop.
 */
static bool follow(struct analysis *analysis, struct branch *path)
{
    while (path->pc != analysis->goal) {
        uint64_t offset = path->pc - analysis->routine.start;
        if (offset >= analysis->code.size || analysis->visited[offset])
            return false;
        struct usp_instruction instruction;
        usp_decode_for_flow(&analysis->arch, usp_bytes_from(analysis->code, offset), path->pc,
                            &instruction);
        memset(analysis->visited + offset, true,
               USP_MIN(instruction.length, analysis->code.size - offset));
        if (instruction.flow == USP_FLOW_CALL)
            call_within(analysis, instruction.target, *path);
        apply(analysis, instruction, path);
        if (instruction.flow == USP_FLOW_BRANCH)
            branch_to(analysis, instruction.target, *path);
        if (instruction.flow == USP_FLOW_JUMP && !instruction.target && analysis->may_have_switches)
            analysis->at_unseen_entry = *path;
        if (instruction.flow == USP_FLOW_RETURN || instruction.flow == USP_FLOW_STOP)
            return false;
        path->pc =
            instruction.flow == USP_FLOW_JUMP ? instruction.target : path->pc + instruction.length;
    }
    return true;
}

static bool analyse(struct analysis *analysis, struct usp_frame_state *state)
{
    for (size_t offset = 0; analysis->routine.start + offset <= analysis->goal; offset++) {
        if (analysis->visited[offset])
            continue;
        branch_to(analysis, analysis->routine.start + offset, analysis->at_unseen_entry);
        while (arrlenu(analysis->pending)) {
            struct branch path = arrpop(analysis->pending);
            if (follow(analysis, &path)) {
                *state = path.state;
                return true;
            }
        }
    }
    return false;
}

/* Expresses a stack address relative to the register that is least likely to be wrong or lost. */
static struct usp_jvm_location location_of_address(const struct usp_arch *arch,
                                                   const struct usp_frame_state *state,
                                                   struct usp_value address, bool is_loaded)
{
    const uint64_t choices[] = {USP_BIT(arch->fp), USP_BIT(arch->sp), arch->callee_saved,
                                USP_BIT(arch->register_count) - 1};
    struct usp_value sp = state->registers[arch->sp];
    if (!address.base || (is_loaded && address.base == sp.base && address.offset < sp.offset))
        return (struct usp_jvm_location){0};
    for (size_t i = 0; i < USP_COUNT(choices); i++)
        USP_EACH_BIT (number, choices[i])
            if (state->registers[number].base == address.base)
                return usp_jvm_location_at(number, address.offset - state->registers[number].offset,
                                           is_loaded);
    if (address.base == state->anchor.base)
        return usp_jvm_location_at(USP_JVM_ANCHOR_BASE, address.offset - state->anchor.offset,
                                   is_loaded);
    return (struct usp_jvm_location){0};
}

/* Returns where the value is now that the register held on entry. */
static struct usp_jvm_location location_of(const struct usp_arch *arch,
                                           const struct usp_frame_state *state, unsigned number,
                                           bool prefers_slot)
{
    struct usp_jvm_location slot = location_of_address(arch, state, state->saved_at[number], true);
    for (unsigned holder = 0; holder < arch->register_count; holder++)
        if (usp_values_equal(state->registers[holder], usp_callers_value(number)) &&
            !(prefers_slot && slot.is_known))
            return usp_jvm_location_at(holder, 0, false);
    return slot;
}

struct usp_jvm_rule usp_jvm_rule_from_start(const struct usp_jvm *jvm, struct usp_blob *blob,
                                            uint64_t pc, bool prefers_slots)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_routine routine = usp_routine_at(jvm, blob, pc);
    enum usp_entry_kind entry_kind = usp_entry_kind_of(blob, &routine);
    struct analysis analysis = {.jvm = jvm,
                                .arch = *jvm->arch,
                                .routine = routine.code,
                                .code = usp_blob_bytes(blob, routine.code),
                                .goal = pc,
                                .may_have_switches = blob->kind == USP_BLOB_STUB_BUFFER};
    const struct usp_arch *arch = &analysis.arch;
    if (pc - routine.code.start >= analysis.code.size || analysis.code.size > LARGEST_ROUTINE)
        return (struct usp_jvm_rule){0};
    analysis.arch.callee_saved |=
        USP_BIT(layout->sender_sp_register) | USP_BIT(layout->method_register);
    analysis.at_unseen_entry =
        (struct branch){.state = state_at_start(&analysis, entry_kind),
                        .is_entering = entry_kind == USP_ENTERED_TO_INTERPRET};
    analysis.visited = usp_zalloc(analysis.code.size, sizeof(bool));
    struct usp_frame_state state;
    bool is_reached = analyse(&analysis, &state);
    arrfree(analysis.pending);
    free(analysis.visited);
    if (!is_reached)
        return (struct usp_jvm_rule){0};
    struct usp_jvm_location anchor = location_of_address(arch, &state, state.anchor_at, true);
    if (!anchor.is_known)
        state.anchor = (struct usp_value){0};
    struct usp_jvm_rule rule = {
        .anchor = anchor,
        .pc = location_of(arch, &state, arch->ra, prefers_slots),
        .sp = location_of_address(arch, &state, (struct usp_value){0, USP_VALUE_CFA}, false),
        .fp = location_of(arch, &state, arch->fp, prefers_slots),
    };
    if (entry_kind >= USP_ENTERED_TO_INTERPRET) {
        /* Once FP is the caller's again, the frame's slots are gone too. */
        if (usp_values_equal(state.registers[arch->fp], usp_callers_value(arch->fp)) &&
            state.saved_at[layout->method_register].base != state.registers[arch->sp].base)
            state.saved_at[layout->method_register] = (struct usp_value){0};
        rule.sp = location_of(arch, &state, layout->sender_sp_register, prefers_slots);
        rule.method = location_of(arch, &state, layout->method_register, prefers_slots);
    }
    return rule;
}
