/* Says what a frame's state knows in the terms of a row. */
#include "base/alloc.h"
#include "cfi/code/frame_state.h"
#include "cfi/expression_writer.h"

/* The register to measure from: the first of that base that `candidates` has. */
static unsigned register_with_base(const struct usp_arch *arch, const struct usp_frame_state *state,
                                   enum usp_value_base base, uint64_t candidates)
{
    /* A true frame pointer holds even where SP was misjudged. */
    bool keeps_frame_pointer =
        usp_values_equal(state->registers[arch->fp], state->saved_at[arch->fp]);
    const uint64_t preferences[] = {keeps_frame_pointer ? USP_BIT(arch->fp) : 0, USP_BIT(arch->sp),
                                    USP_BIT(arch->fp), arch->callee_saved,
                                    USP_BIT(arch->register_count) - 1};
    for (size_t i = 0; i < USP_COUNT(preferences); i++)
        USP_EACH_BIT (number, preferences[i] & candidates)
            if (state->registers[number].base == base)
                return number;
    return USP_NO_REGISTER;
}

static bool reaches_anchor(const struct usp_arch *arch, const struct usp_frame_state *state)
{
    return state->anchor.base &&
           register_with_base(arch, state, USP_VALUE_DYNAMIC, UINT64_MAX) != USP_NO_REGISTER;
}

bool usp_frame_state_finds_cfa(const struct usp_arch *arch, const struct usp_frame_state *state)
{
    return register_with_base(arch, state, USP_VALUE_CFA, UINT64_MAX) != USP_NO_REGISTER ||
           reaches_anchor(arch, state);
}

/* Begins an expression with the address of a slot in the dynamic part of the frame. */
static bool write_address(const struct usp_arch *arch, const struct usp_frame_state *state,
                          struct usp_value slot, struct usp_expression_writer *writer)
{
    unsigned number = register_with_base(arch, state, USP_VALUE_DYNAMIC, UINT64_MAX);
    if (number != USP_NO_REGISTER)
        usp_expression_put_register(writer, number, slot.offset - state->registers[number].offset);
    return number != USP_NO_REGISTER;
}

static struct usp_cfa_rule cfa_rule(const struct usp_arch *arch,
                                    const struct usp_frame_state *state, uint8_t **expressions)
{
    /* In a callee, only what it preserves can be had. */
    uint64_t lasting = arch->callee_saved | USP_BIT(arch->sp);
    unsigned number = register_with_base(arch, state, USP_VALUE_CFA,
                                         reaches_anchor(arch, state) ? lasting : UINT64_MAX);
    if (number != USP_NO_REGISTER)
        return usp_cfa_from(number, -state->registers[number].offset);
    struct usp_expression_writer writer = {0};
    if (!state->anchor.base || !write_address(arch, state, state->anchor_at, &writer))
        return (struct usp_cfa_rule){.kind = USP_CFA_UNDEFINED};
    usp_expression_put(&writer, DW_OP_deref);
    usp_expression_put_sum(&writer, -state->anchor.offset);
    return (struct usp_cfa_rule){.kind = USP_CFA_EXPRESSION,
                                 .expression = usp_expression_store(&writer, expressions)};
}

static struct usp_register_rule register_rule(const struct usp_arch *arch,
                                              const struct usp_frame_state *state, unsigned number,
                                              uint8_t **expressions)
{
    struct usp_value slot = state->saved_at[number];
    struct usp_value sp = state->registers[arch->sp];
    bool below_sp = slot.base == sp.base && slot.offset < sp.offset;
    bool unchanged = usp_values_equal(state->registers[number], usp_callers_value(number));
    struct usp_expression_writer writer = {0};
    if (unchanged && (slot.base != USP_VALUE_CFA || below_sp))
        return (struct usp_register_rule){.where = USP_UNSPECIFIED};
    if (slot.base == USP_VALUE_CFA)
        return (struct usp_register_rule){
            .where = USP_AT_CFA, .offset = slot.offset, .in_red_zone = below_sp};
    if (slot.base == USP_VALUE_DYNAMIC && write_address(arch, state, slot, &writer))
        return (struct usp_register_rule){.where = USP_AT_EXPRESSION,
                                          .offset = usp_expression_store(&writer, expressions)};
    for (unsigned holder = 0; holder < arch->register_count; holder++)
        if (usp_values_equal(state->registers[holder], usp_callers_value(number)))
            return (struct usp_register_rule){.where = USP_IN_REGISTER, .number = (uint16_t)holder};
    return (struct usp_register_rule){.where = USP_UNDEFINED};
}

bool usp_frame_state_row(const struct usp_arch *arch, const struct usp_frame_state *state,
                         uint8_t **expressions, struct usp_row *row)
{
    struct usp_frame_rules *rules = &row->rules;
    *row = (struct usp_row){.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    if (state->is_root) {
        rules->cfa = usp_cfa_from(arch->sp, 0);
        rules->registers[arch->ra].where = USP_UNDEFINED;
        return true;
    }
    rules->cfa = cfa_rule(arch, state, expressions);
    USP_EACH_BIT (number, usp_preserved_registers(arch))
        rules->registers[number] = register_rule(arch, state, number, expressions);
    struct usp_value sp = state->registers[arch->sp];
    struct usp_value slot = state->saved_at[arch->sp];
    if (slot.base && (sp.base != slot.base || sp.offset <= slot.offset)) {
        rules->registers[arch->sp] = usp_saved_at(slot.offset);
        rules->registers[arch->ra] = usp_saved_at(slot.offset + arch->word_size);
    }
    /* An undefined return address would claim the root. */
    return rules->cfa.kind != USP_CFA_UNDEFINED &&
           rules->registers[arch->ra].where != USP_UNDEFINED;
}
