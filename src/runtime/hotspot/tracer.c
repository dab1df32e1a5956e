#include "runtime/hotspot/tracer.h"

#include "cfi/code/frame_state.h"
#include "runtime/hotspot/routines.h"

enum {
    LARGEST_ROUTINE = 256 << 10,
    MOST_PENDING = 4096,
};

struct branch {
    uint64_t pc;
    struct usp_frame_state state;
    bool has_framed;  /* it has had a frame pointer */
    bool is_entering; /* it is building an interpreted frame */
};

struct tracer {
    const struct usp_jvm *jvm;
    struct usp_arch arch; /* which counts the interpreter's two registers among the preserved */
    struct usp_range routine;
    struct usp_bytes code;
    uint64_t goal;
    bool *visited;          /* by offset */
    struct branch *pending; /* stb_ds array */
    /* For code that no branch leads to. */
    struct branch at_unseen_entry;
    bool may_have_switches;
};

enum usp_entrance usp_entrance_of(const struct usp_blob *blob, const struct usp_routine *routine)
{
    if (blob->kind != USP_BLOB_INTERPRETER)
        return blob->kind == USP_BLOB_CATCHER ? USP_ENTERED_BY_THROW : USP_ENTERED_BY_CALL;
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

static struct usp_frame_state state_at_start(const struct tracer *tracer,
                                             enum usp_entrance entrance)
{
    const struct usp_arch *arch = &tracer->arch;
    const struct usp_jvm_layout *layout = &tracer->jvm->layout;
    struct usp_frame_state state = {.compared_with_sp = USP_NO_REGISTER};
    if (entrance == USP_ENTERED_BY_THROW) {
        state.registers[arch->sp] = (struct usp_value){0, USP_VALUE_CFA};
        state.registers[arch->fp] = usp_callers_value(arch->fp);
        state.registers[layout->throwing_pc_register] = usp_callers_value(arch->ra);
        if (usp_has_link_register(arch))
            state.registers[arch->link_register] = usp_callers_value(arch->ra);
    } else if (entrance == USP_ENTERED_INTERPRETING) {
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

/* Code that rounds SP down, and keeps no way back, knows that it is round already. */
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

static bool is_whole_interpreted_frame(const struct tracer *tracer,
                                       const struct usp_frame_state *state)
{
    const struct usp_jvm_layout *layout = &tracer->jvm->layout;
    struct usp_value fp = state->registers[tracer->arch.fp];
    struct usp_value method = state->saved_at[layout->method_register];
    struct usp_value sender_sp = state->saved_at[layout->sender_sp_register];
    return has_frame_pointer(&tracer->arch, state) && method.base == fp.base &&
           method.offset == fp.offset + USP_JVM_METHOD_SLOT * USP_JVM_WORD && sender_sp.base;
}

static void apply(const struct tracer *tracer, struct usp_instruction instruction,
                  struct branch *path)
{
    const struct usp_arch *arch = &tracer->arch;
    struct usp_frame_state *state = &path->state;
    if (realigns_in_vain(arch, &instruction, state))
        return;
    instruction.clobbered = (uint32_t)usp_instruction_clobbers(tracer->jvm->arch, &instruction);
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
    /* Unlike a compiler, a stub may put its frame pointer to other use once it has saved its SP. */
    if (anchor.base && !state->anchor.base) {
        state->anchor = anchor;
        state->anchor_at = anchor_at;
    }
    /* If that was not the caller's FP, it was its own, which it had put aside for a while. */
    if (path->has_framed && reloads_fp && !state->registers[arch->fp].base)
        state->registers[arch->fp] = state->saved_at[arch->fp];
    /* From here on SP is of no use, and how it got here does not matter. */
    if (path->is_entering && is_whole_interpreted_frame(tracer, state)) {
        *state = state_at_start(tracer, USP_ENTERED_INTERPRETING);
        path->is_entering = false;
    }
}

static void branch_to(struct tracer *tracer, uint64_t pc, struct branch path)
{
    path.pc = pc;
    if (usp_range_holds(tracer->routine, pc) && arrlenu(tracer->pending) < MOST_PENDING)
        arrput(tracer->pending, path);
}

/* The interpreter calls a few instructions of its own, to have a return address on the stack. */
static void call_within(struct tracer *tracer, uint64_t pc, struct branch path)
{
    const struct usp_arch *arch = &tracer->arch;
    struct usp_instruction push = {0};
    if (usp_has_link_register(arch))
        push.clobbered = 1U << arch->link_register;
    else
        usp_instruction_add(&push, USP_OP_SET, arch->sp, arch->sp, -USP_JVM_WORD);
    usp_frame_state_apply(arch, &push, &path.state);
    branch_to(tracer, pc, path);
}

/*
 * The first path to reach an instruction decides its state. A loop that pushes then leaves SP
 * misjudged, but only against what was stored before it. Returns whether it has reached the goal.
 */
static bool follow(struct tracer *tracer, struct branch *path)
{
    while (path->pc != tracer->goal) {
        uint64_t offset = path->pc - tracer->routine.start;
        if (offset >= tracer->code.size || tracer->visited[offset])
            return false;
        struct usp_instruction instruction;
        usp_decode_for_flow(&tracer->arch, usp_bytes_from(tracer->code, offset), path->pc,
                            &instruction);
        memset(tracer->visited + offset, true,
               USP_MIN(instruction.length, tracer->code.size - offset));
        if (instruction.flow == USP_FLOW_CALL)
            call_within(tracer, instruction.target, *path);
        apply(tracer, instruction, path);
        if (instruction.flow == USP_FLOW_BRANCH)
            branch_to(tracer, instruction.target, *path);
        if (instruction.flow == USP_FLOW_JUMP && !instruction.target && tracer->may_have_switches)
            tracer->at_unseen_entry = *path;
        if (instruction.flow == USP_FLOW_RETURN || instruction.flow == USP_FLOW_STOP)
            return false;
        path->pc =
            instruction.flow == USP_FLOW_JUMP ? instruction.target : path->pc + instruction.length;
    }
    return true;
}

static bool trace(struct tracer *tracer, struct usp_frame_state *state)
{
    for (size_t offset = 0; tracer->routine.start + offset <= tracer->goal; offset++) {
        if (tracer->visited[offset])
            continue;
        branch_to(tracer, tracer->routine.start + offset, tracer->at_unseen_entry);
        while (arrlenu(tracer->pending)) {
            struct branch path = arrpop(tracer->pending);
            if (follow(tracer, &path)) {
                *state = path.state;
                return true;
            }
        }
    }
    return false;
}

/* An address in the stack, from the register that is least likely to be misjudged or lost. */
static struct usp_place place_of_address(const struct usp_arch *arch,
                                         const struct usp_frame_state *state,
                                         struct usp_value address, bool is_loaded)
{
    const uint64_t choices[] = {USP_BIT(arch->fp), USP_BIT(arch->sp), arch->callee_saved,
                                USP_BIT(arch->register_count) - 1};
    struct usp_value sp = state->registers[arch->sp];
    if (!address.base || (is_loaded && address.base == sp.base && address.offset < sp.offset))
        return (struct usp_place){0};
    for (size_t i = 0; i < USP_COUNT(choices); i++)
        USP_EACH_BIT (number, choices[i])
            if (state->registers[number].base == address.base)
                return usp_place_at(number, address.offset - state->registers[number].offset,
                                    is_loaded);
    if (address.base == state->anchor.base)
        return usp_place_at(USP_EXIT_ANCHOR, address.offset - state->anchor.offset, is_loaded);
    return (struct usp_place){0};
}

/* Of what the register held on entry. */
static struct usp_place place_of(const struct usp_arch *arch, const struct usp_frame_state *state,
                                 unsigned number, bool prefers_slot)
{
    struct usp_place slot = place_of_address(arch, state, state->saved_at[number], true);
    for (unsigned holder = 0; holder < arch->register_count; holder++)
        if (usp_values_equal(state->registers[holder], usp_callers_value(number)) &&
            !(prefers_slot && slot.is_known))
            return usp_place_at(holder, 0, false);
    return slot;
}

struct usp_exit usp_trace_exit(const struct usp_jvm *jvm, struct usp_blob *blob, uint64_t pc,
                               bool prefers_slots)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_routine routine = usp_routine_at(jvm, blob, pc);
    enum usp_entrance entrance = usp_entrance_of(blob, &routine);
    struct tracer tracer = {.jvm = jvm,
                            .arch = *jvm->arch,
                            .routine = routine.code,
                            .code = usp_blob_bytes(blob, routine.code),
                            .goal = pc,
                            .may_have_switches = blob->kind == USP_BLOB_STUB_BUFFER};
    const struct usp_arch *arch = &tracer.arch;
    if (pc - routine.code.start >= tracer.code.size || tracer.code.size > LARGEST_ROUTINE)
        return (struct usp_exit){0};
    tracer.arch.callee_saved |=
        USP_BIT(layout->sender_sp_register) | USP_BIT(layout->method_register);
    tracer.at_unseen_entry = (struct branch){.state = state_at_start(&tracer, entrance),
                                             .is_entering = entrance == USP_ENTERED_TO_INTERPRET};
    tracer.visited = usp_zalloc(tracer.code.size, sizeof(bool));
    struct usp_frame_state state;
    bool is_reached = trace(&tracer, &state);
    arrfree(tracer.pending);
    free(tracer.visited);
    if (!is_reached)
        return (struct usp_exit){0};
    struct usp_place anchor = place_of_address(arch, &state, state.anchor_at, true);
    if (!anchor.is_known)
        state.anchor = (struct usp_value){0};
    struct usp_exit exit = {
        .anchor = anchor,
        .pc = place_of(arch, &state, arch->ra, prefers_slots),
        .sp = place_of_address(arch, &state, (struct usp_value){0, USP_VALUE_CFA}, false),
        .fp = place_of(arch, &state, arch->fp, prefers_slots),
    };
    if (entrance >= USP_ENTERED_TO_INTERPRET) {
        /* With FP gone, so are the frame's slots. */
        if (usp_values_equal(state.registers[arch->fp], usp_callers_value(arch->fp)) &&
            state.saved_at[layout->method_register].base != state.registers[arch->sp].base)
            state.saved_at[layout->method_register] = (struct usp_value){0};
        exit.sp = place_of(arch, &state, layout->sender_sp_register, prefers_slots);
        exit.method = place_of(arch, &state, layout->method_register, prefers_slots);
    }
    return exit;
}
