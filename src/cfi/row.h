/* The full row: what every kind of unwind information is turned into. */
#pragma once

#include "arch/arch.h"
#include "rule/rule.h"

/* Where the caller's value of a register is. */
enum usp_where {
    USP_UNSPECIFIED,      /* as USP_SAME, because nothing was said */
    USP_SAME,             /* value = the register itself */
    USP_UNDEFINED,        /* lost; for the return address, there is no caller */
    USP_AT_CFA,           /* value = *(CFA + offset) */
    USP_CFA_PLUS,         /* value = CFA + offset */
    USP_IN_REGISTER,      /* value = register `number` */
    USP_AT_EXPRESSION,    /* value = *expression(CFA) */
    USP_VALUE_EXPRESSION, /* value = expression(CFA) */
};

struct usp_register_rule {
    int32_t offset; /* for an expression, where it stands in the row's `expressions` */
    uint16_t number;
    uint8_t where;    /* enum usp_where */
    bool in_red_zone; /* saved below SP, so a slot there does not mean that it was popped */
};

enum usp_cfa_kind {
    USP_CFA_UNDEFINED,
    USP_CFA_REGISTER,   /* CFA = register `number` + offset */
    USP_CFA_EXPRESSION, /* CFA = expression() */
};

struct usp_cfa_rule {
    int64_t offset;
    int32_t expression;
    uint16_t number;
    uint8_t kind; /* enum usp_cfa_kind */
    bool ra_signed;
};

/* What DW_CFA_remember_state keeps. Only the architecture's register_count rules are set. */
struct usp_frame_rules {
    struct usp_cfa_rule cfa;
    struct usp_register_rule registers[USP_MAX_REGISTERS];
};

struct usp_row {
    struct usp_range addresses;
    struct usp_bytes expressions; /* each is a ULEB128 length and a DWARF expression */
    /* If the rules lead out of reach, this gives a CFA with the return address just below it. */
    const uint8_t *fallback_cfa; /* an expression of that form, of at most 127 bytes; or NULL */
    uint8_t fallback_gap;        /* from that CFA up to the caller's SP */
    uint8_t ra;                  /* the register whose rule gives the return address */
    uint8_t via;                 /* enum usp_via */
    uint8_t mode_bit;            /* of its instructions; only a derived row knows */
    bool signal_frame;      /* a trampoline: no call leads to it, and its caller was interrupted */
    bool interrupts_caller; /* its caller made no call, so the return address is the PC itself */
    /* The true caller is on another stack. The fallback, or else the rules, lead past its frames.
     */
    bool skips_frames;
    struct usp_frame_rules rules;
};

/* Gets a function's rows by rising address, and returns false to stop. A row is only lent. */
typedef bool usp_row_visitor(void *context, const struct usp_row *row);

/* CFA = register `number` + offset */
static inline struct usp_cfa_rule usp_cfa_from(unsigned number, int64_t offset)
{
    return (struct usp_cfa_rule){
        .kind = USP_CFA_REGISTER, .number = (uint16_t)number, .offset = offset};
}

static inline bool usp_cfa_is_from(const struct usp_cfa_rule *cfa, unsigned number)
{
    return cfa->kind == USP_CFA_REGISTER && cfa->number == number;
}

/* value = *(CFA + offset) */
static inline struct usp_register_rule usp_saved_at(int32_t offset)
{
    return (struct usp_register_rule){.where = USP_AT_CFA, .offset = offset};
}

static inline bool usp_row_saves_return_below_sp(const struct usp_arch *arch,
                                                 const struct usp_row *row)
{
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    return ra->where == USP_AT_CFA && usp_cfa_is_from(&row->rules.cfa, arch->sp) &&
           row->rules.cfa.offset < -(int64_t)ra->offset;
}

/* Says that the caller's values of these registers are lost. */
static inline void usp_row_lose(struct usp_row *row, uint64_t registers)
{
    USP_EACH_BIT (number, registers)
        row->rules.registers[number].where = USP_UNDEFINED;
}

/* Only a function that hands an exception to its catcher has cause to save the result register. */
static inline bool usp_row_may_land_throw(const struct usp_arch *arch, const struct usp_row *row)
{
    return arch->throws_by_overwriting &&
           row->rules.registers[arch->result_register].where == USP_AT_CFA && !row->signal_frame;
}

/* A callee saves the link register in its own frame, so such a CFA is not the caller's SP. */
static inline bool usp_row_saves_link_above_cfa(const struct usp_arch *arch,
                                                const struct usp_row *row)
{
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    return row->ra == arch->link_register && ra->where == USP_AT_CFA && ra->offset >= 0 &&
           !row->signal_frame && !row->rules.registers[arch->sp].where;
}

/* The expression that stands at that offset of the row's; empty if there is none. */
struct usp_bytes usp_row_expression(const struct usp_row *row, int32_t offset);

/* The rules of a signal's trampoline, with the context so far above SP. It has no addresses. */
struct usp_row usp_signal_row(const struct usp_arch *arch, int32_t context_offset);
