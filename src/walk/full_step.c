#include "walk/full_step.h"

#include "cfi/expression.h"

struct step {
    struct usp_expression_context frame;
    const struct usp_row *row;
    uint64_t beyond_copy;
    uint64_t sp;
    uint64_t cfa;
};

enum usp_end usp_end_for_unreadable(const struct usp_memory *memory, uint64_t address)
{
    return !usp_memory_is_whole(memory) &&
                   (address >= memory->stack_address || memory->lacks_stacks)
               ? USP_END_STACK_COPY_SHORT
               : USP_END_UNREADABLE_MEMORY;
}

static enum usp_end read_register(const struct step *step, uint64_t number, uint64_t *value)
{
    if (usp_register_known(step->frame.registers, number)) {
        *value = step->frame.registers->value[number];
        return USP_END_NOT_YET;
    }
    if (number >= step->frame.arch->register_count)
        return USP_END_BAD_RULE;
    return step->beyond_copy & USP_BIT(number) ? USP_END_STACK_COPY_SHORT
                                               : USP_END_REGISTER_MISSING;
}

static enum usp_end read_word(const struct step *step, uint64_t address, uint64_t *value)
{
    if (usp_memory_read(step->frame.memory, address, step->frame.arch->word_size, value))
        return USP_END_NOT_YET;
    return usp_end_for_unreadable(step->frame.memory, address);
}

static enum usp_end evaluate(const struct step *step, int32_t offset, uint64_t *value)
{
    switch (usp_expression_evaluate(&step->frame, usp_row_expression(step->row, offset), value)) {
    case USP_EVALUATED:
        return USP_END_NOT_YET;
    case USP_EVALUATION_NO_REGISTER:
        return step->beyond_copy ? USP_END_STACK_COPY_SHORT : USP_END_REGISTER_MISSING;
    case USP_EVALUATION_UNREADABLE:
        return usp_end_for_unreadable(step->frame.memory, *value);
    default:
        return USP_END_BAD_RULE;
    }
}

static enum usp_end find_cfa(struct step *step)
{
    const struct usp_cfa_rule *rule = &step->row->rules.cfa;
    if (rule->kind == USP_CFA_EXPRESSION)
        return evaluate(step, rule->expression, &step->cfa);
    if (rule->kind != USP_CFA_REGISTER)
        return USP_END_BAD_RULE;
    enum usp_end end = read_register(step, rule->number, &step->cfa);
    step->cfa += (uint64_t)rule->offset;
    return end;
}

/*
 * Compilers leave a rule in place after the epilogue has restored its register. The slot then lies
 * below SP; or, where gcc realigned the stack and addressed it through FP, in some other frame.
 */
static bool already_restored(const struct step *step, unsigned number, uint64_t slot)
{
    const struct usp_row *row = step->row;
    const struct usp_register_rule *rule = &row->rules.registers[number];
    /* A function whose return address is in the link register need have no frame. */
    bool is_frameless = step->cfa == step->sp && row->rules.registers[row->ra].where <= USP_SAME;
    if (row->signal_frame || (step->cfa <= step->sp && !is_frameless) || rule->in_red_zone ||
        !(step->frame.arch->callee_saved & USP_BIT(number)))
        return false;
    if (rule->where == USP_AT_CFA)
        return slot < step->sp;
    return row->rules.cfa.kind == USP_CFA_REGISTER && (slot < step->sp || slot >= step->cfa) &&
           row->rules.registers[row->ra].where == USP_AT_CFA;
}

static enum usp_end recover(const struct step *step, unsigned number, uint64_t *value)
{
    const struct usp_register_rule *rule = &step->row->rules.registers[number];
    uint64_t slot = step->cfa + (uint64_t)(int64_t)rule->offset;
    switch (rule->where) {
    case USP_UNDEFINED:
        return USP_END_REGISTER_MISSING;
    case USP_CFA_PLUS:
        *value = slot;
        return USP_END_NOT_YET;
    case USP_IN_REGISTER:
        return read_register(step, rule->number, value);
    case USP_VALUE_EXPRESSION:
        return evaluate(step, rule->offset, value);
    case USP_AT_EXPRESSION:
    case USP_AT_CFA: {
        enum usp_end end =
            rule->where == USP_AT_CFA ? USP_END_NOT_YET : evaluate(step, rule->offset, &slot);
        if (end)
            return end;
        return already_restored(step, number, slot) ? read_register(step, number, value)
                                                    : read_word(step, slot, value);
    }
    default:
        return read_register(step, number, value);
    }
}

/* A register that cannot be recovered ends the walk only if a later rule needs it. */
static void recover_all(const struct step *step, struct usp_full_state *caller)
{
    for (unsigned number = 0; number < step->frame.arch->register_count; number++) {
        if (step->row->rules.registers[number].where <= USP_SAME)
            continue;
        uint64_t value = 0;
        enum usp_end end = recover(step, number, &value);
        caller->registers.known &= ~USP_BIT(number);
        caller->beyond_copy &= ~USP_BIT(number);
        if (!end)
            usp_register_set(&caller->registers, number, value);
        else if (end == USP_END_STACK_COPY_SHORT)
            caller->beyond_copy |= USP_BIT(number);
    }
}

/* A call pushes its return address, so that cannot lie below SP. */
static bool is_impossible(const struct usp_arch *arch, const struct usp_row *row)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    if (ra->where <= USP_SAME)
        return row->ra == arch->pc || !usp_has_link_register(arch);
    return usp_row_saves_return_below_sp(arch, row) && (cfa->offset <= 0 || !ra->in_red_zone);
}

enum usp_end usp_full_step(const struct usp_arch *arch, const struct usp_row *row, uint64_t bias,
                           const struct usp_memory *memory, struct usp_full_state *state)
{
    if (row->rules.registers[row->ra].where == USP_UNDEFINED)
        return USP_END_ROOT;
    if (is_impossible(arch, row))
        return USP_END_BAD_RULE;
    struct step step = {
        .frame = {arch, &state->registers, memory, bias, NULL},
        .row = row,
        .beyond_copy = state->beyond_copy,
        .sp = state->registers.value[arch->sp],
    };
    enum usp_end end = find_cfa(&step);
    if (end)
        return end;
    step.frame.cfa = &step.cfa;

    struct usp_full_state caller = *state;
    uint64_t sp = step.cfa;
    end = recover(&step, row->ra, &caller.registers.pc);
    if (!end && row->rules.registers[arch->sp].where > USP_UNDEFINED)
        end = recover(&step, arch->sp, &sp);
    if (end)
        return end;
    recover_all(&step, &caller);
    usp_register_set(&caller.registers, arch->sp, sp);
    caller.registers.mode = USP_MODE_UNKNOWN;
    if (!row->signal_frame)
        caller.registers.pc &= state->address_mask;
    /* The call has overwritten the caller's link register. */
    if (usp_has_link_register(arch) && !row->signal_frame && !row->interrupts_caller)
        caller.registers.known &= ~USP_BIT(arch->link_register);
    *state = caller;
    return USP_END_NOT_YET;
}
