#include "cfi/code/frame_state.h"

#include "arch/arm.h"

#include <string.h>

enum {
    LARGEST_OFFSET = 1 << 27,
    /* arm's throw stores all registers, with SP, LR and PC on top. */
    SP_IN_REGISTER_BLOCK = -12,
    LARGEST_IMMEDIATE = 4095, /* that aarch64 can add to SP */
};

static const struct usp_value unknown;

static bool is_in_stack(struct usp_value value)
{
    return value.base == USP_VALUE_CFA || value.base == USP_VALUE_DYNAMIC;
}

static struct usp_value plus(struct usp_value value, int32_t offset)
{
    int64_t sum = (int64_t)value.offset + offset;
    if (!is_in_stack(value) || sum < -LARGEST_OFFSET || sum > LARGEST_OFFSET)
        return offset == 0 ? value : unknown;
    return (struct usp_value){(int32_t)sum, value.base};
}

struct usp_frame_state usp_frame_state_at_entry(const struct usp_arch *arch)
{
    struct usp_frame_state state = {.compared_with_sp = USP_NO_REGISTER};
    state.registers[arch->sp] = (struct usp_value){-usp_pushed_by_call(arch), USP_VALUE_CFA};
    USP_EACH_BIT (number, arch->callee_saved)
        state.registers[number] = usp_callers_value(number);
    if (usp_pushed_by_call(arch))
        state.saved_at[arch->ra] = state.registers[arch->sp];
    else
        state.registers[arch->ra] = usp_callers_value(arch->ra);
    return state;
}

static struct usp_value load(const struct usp_arch *arch, const struct usp_frame_state *state,
                             struct usp_value address)
{
    if (!is_in_stack(address))
        return unknown;
    USP_EACH_BIT (number, usp_preserved_registers(arch))
        if (usp_values_equal(state->saved_at[number], address))
            return usp_callers_value(number);
    return usp_values_equal(state->anchor_at, address) ? state->anchor : unknown;
}

/* Forgets the slots of that base whose offsets are from `low` up to `high`. */
static void forget_slots(const struct usp_arch *arch, struct usp_frame_state *state, unsigned base,
                         int32_t low, int32_t high)
{
    USP_EACH_BIT (number, usp_preserved_registers(arch)) {
        struct usp_value *slot = &state->saved_at[number];
        if (slot->base == base && slot->offset >= low && slot->offset < high)
            *slot = unknown;
    }
    if (state->anchor_at.base == base && state->anchor_at.offset >= low &&
        state->anchor_at.offset < high)
        state->anchor_at = state->anchor = unknown;
}

static void store(const struct usp_arch *arch, struct usp_frame_state *state,
                  struct usp_value address, struct usp_value value)
{
    if (!is_in_stack(address))
        return;
    /* A retpoline, or a thunk that redirects its return, still returns through this slot. */
    if (!usp_values_equal(address, state->saved_at[arch->ra]))
        forget_slots(arch, state, address.base, address.offset, address.offset + 1);
    if (value.base == USP_VALUE_CALLERS && !state->saved_at[value.offset].base) {
        state->saved_at[value.offset] = address;
    } else if (value.base == USP_VALUE_CFA && address.base == USP_VALUE_DYNAMIC &&
               !state->anchor.base && state->registers[arch->fp].base != USP_VALUE_CFA) {
        state->anchor_at = address;
        state->anchor = value;
    }
}

/* An SP that cannot be followed starts a new base, unless a register still needs the last one. */
static struct usp_value new_dynamic_base(const struct usp_arch *arch, struct usp_frame_state *state)
{
    USP_EACH_BIT (number, arch->callee_saved)
        if (state->registers[number].base == USP_VALUE_DYNAMIC)
            return unknown;
    for (unsigned number = 0; number < arch->register_count; number++)
        if (state->registers[number].base == USP_VALUE_DYNAMIC)
            state->registers[number] = unknown;
    forget_slots(arch, state, USP_VALUE_DYNAMIC, INT32_MIN, INT32_MAX);
    return (struct usp_value){0, USP_VALUE_DYNAMIC};
}

static void set_register(const struct usp_arch *arch, struct usp_frame_state *state,
                         unsigned number, struct usp_value value)
{
    struct usp_value old = state->registers[number];
    if (number == arch->sp && !is_in_stack(value))
        value = new_dynamic_base(arch, state);
    else if (number == arch->sp && value.base == old.base && value.offset > old.offset)
        forget_slots(arch, state, value.base, old.offset, value.offset);
    else if (number == arch->sp && !old.base) /* an alloca's room is given back */
        forget_slots(arch, state, value.base, INT32_MIN, value.offset);
    state->registers[number] = value;
}

bool usp_frame_state_has_lost(const struct usp_arch *arch, const struct usp_frame_state *state,
                              unsigned number)
{
    if (state->saved_at[number].base)
        return false;
    for (unsigned holder = 0; holder < arch->register_count; holder++)
        if (usp_values_equal(state->registers[holder], usp_callers_value(number)))
            return false;
    return true;
}

static struct usp_value constant(const struct usp_arch *arch, int32_t number)
{
    bool may_size_frame =
        usp_has_link_register(arch) && number > LARGEST_IMMEDIATE && number <= LARGEST_OFFSET;
    return may_size_frame ? (struct usp_value){number, USP_VALUE_NUMBER} : unknown;
}

static void operate(const struct usp_arch *arch, const struct usp_operation *operation,
                    struct usp_frame_state *state)
{
    struct usp_value address = plus(state->registers[operation->base], operation->offset);
    switch (operation->kind) {
    case USP_OP_SET:
        return set_register(arch, state, operation->value, address);
    case USP_OP_LOAD:
        return set_register(arch, state, operation->value, load(arch, state, address));
    case USP_OP_STORE:
        if (arch == &usp_arch_arm && operation->value == USP_ARM_IP &&
            usp_values_equal(state->registers[USP_ARM_IP], (struct usp_value){0, USP_VALUE_CFA}) &&
            usp_values_equal(address, (struct usp_value){SP_IN_REGISTER_BLOCK, USP_VALUE_CFA}))
            state->saved_at[arch->sp] = address;
        return store(arch, state, address,
                     operation->value == USP_NO_REGISTER ? unknown
                                                         : state->registers[operation->value]);
    case USP_OP_ADD: {
        struct usp_value amount = state->registers[operation->base];
        return set_register(
            arch, state, operation->value,
            amount.base == USP_VALUE_NUMBER
                ? plus(state->registers[operation->value], amount.offset * operation->offset)
                : unknown);
    }
    case USP_OP_COMPARE:
        if (operation->value == arch->sp || operation->base == arch->sp)
            state->compared_with_sp = operation->value ^ operation->base ^ arch->sp;
        return;
    default:
        /* The ABI's mark of a thread's first frame: fresh from clone, it zeroes FP for good. */
        state->is_root |= state->made_system_call && operation->value == arch->fp &&
                          operation->offset == 0 && !state->saved_at[arch->fp].base;
        set_register(arch, state, operation->value, constant(arch, operation->offset));
    }
}

/* Most instructions touch only registers of which nothing is known. */
static bool may_change(const struct usp_instruction *instruction, uint64_t clobbered,
                       const struct usp_arch *arch, const struct usp_frame_state *state)
{
    uint64_t touched = clobbered;
    for (size_t i = 0; i < USP_MOST_OPERATIONS && instruction->operations[i].kind; i++) {
        const struct usp_operation *operation = &instruction->operations[i];
        if (operation->value == USP_LISTED_REGISTERS ||
            (operation->kind == USP_OP_CONSTANT && constant(arch, operation->offset).base))
            return true;
        touched |= USP_BIT(operation->base);
        touched |= operation->kind == USP_OP_STORE ? 0 : USP_BIT(operation->value);
    }
    USP_EACH_BIT (number, touched)
        if (state->registers[number].base || number == arch->sp)
            return true;
    return false;
}

bool usp_frame_state_apply(const struct usp_arch *arch, const struct usp_instruction *instruction,
                           struct usp_frame_state *state)
{
    bool changed = false;
    uint64_t clobbered = usp_instruction_clobbers(arch, instruction);
    if (instruction->flow == USP_FLOW_SYSTEM_CALL && !state->made_system_call)
        changed = state->made_system_call = true;
    if (instruction->flow != USP_FLOW_BRANCH && state->compared_with_sp != USP_NO_REGISTER) {
        state->compared_with_sp = USP_NO_REGISTER;
        changed = true;
    }
    if (!may_change(instruction, clobbered, arch, state))
        return changed;
    struct usp_operation operations[USP_MOST_SPELLED_OPERATIONS];
    for (size_t i = 0, count = usp_instruction_spell(instruction, operations); i < count; i++)
        operate(arch, &operations[i], state);
    USP_EACH_BIT (number, clobbered)
        set_register(arch, state, number, unknown);
    return true;
}

/* A loop that probes a large frame page by page ends when SP has reached a register. */
void usp_frame_state_decide(const struct usp_arch *arch, const struct usp_instruction *branch,
                            bool taken, struct usp_frame_state *state)
{
    uint8_t other = state->compared_with_sp;
    if (other != USP_NO_REGISTER && (taken ? branch->taken_if_equal : branch->taken_if_unequal) &&
        is_in_stack(state->registers[other]))
        state->registers[arch->sp] = state->registers[other];
    state->compared_with_sp = USP_NO_REGISTER;
}

static void meet_value(struct usp_value other, struct usp_value *value)
{
    if (!usp_values_equal(*value, other))
        *value = unknown;
}

void usp_frame_state_meet(const struct usp_arch *arch, const struct usp_frame_state *other,
                          struct usp_frame_state *state)
{
    for (unsigned number = 0; number < arch->register_count; number++) {
        meet_value(other->registers[number], &state->registers[number]);
        meet_value(other->saved_at[number], &state->saved_at[number]);
    }
    if (!usp_values_equal(state->anchor, other->anchor) ||
        !usp_values_equal(state->anchor_at, other->anchor_at))
        state->anchor = state->anchor_at = unknown;
    if (state->compared_with_sp != other->compared_with_sp)
        state->compared_with_sp = USP_NO_REGISTER;
    state->made_system_call &= other->made_system_call;
    state->is_root &= other->is_root;
}

bool usp_frame_states_agree(const struct usp_arch *arch, const struct usp_frame_state *a,
                            const struct usp_frame_state *b)
{
    if (a->is_root || b->is_root)
        return a->is_root == b->is_root;
    if (a->registers[arch->sp].base == USP_VALUE_CFA &&
        b->registers[arch->sp].base == USP_VALUE_CFA)
        return a->registers[arch->sp].offset == b->registers[arch->sp].offset;
    struct usp_frame_state both = *a;
    usp_frame_state_meet(arch, b, &both);
    return usp_frame_state_finds_cfa(arch, &both);
}

bool usp_frame_state_is_bare(const struct usp_arch *arch, const struct usp_frame_state *state)
{
    return !state->is_root &&
           usp_values_equal(state->registers[arch->sp],
                            (struct usp_value){-usp_pushed_by_call(arch), USP_VALUE_CFA});
}

bool usp_frame_state_has_lost_register(const struct usp_arch *arch,
                                       const struct usp_frame_state *state)
{
    USP_EACH_BIT (number, usp_preserved_registers(arch))
        if (!usp_values_equal(state->registers[number], usp_callers_value(number)) &&
            usp_frame_state_has_lost(arch, state, number))
            return !state->is_root;
    return false;
}
