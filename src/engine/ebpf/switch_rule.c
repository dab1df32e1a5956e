#include "engine/ebpf/switch_rule.h"

#include "base/cursor.h"
#include "cfi/expression_opcodes.h"
#include "engine/ebpf/layout.h"
#include "table/builder.h"

static bool narrow(int64_t value, int16_t *out)
{
    *out = (int16_t)value;
    return *out == value;
}

/* Takes a register, then sums and loads. */
static bool read_expression(struct usp_bytes expression, unsigned *base, int64_t *offset,
                            struct usp_pool_switch *out)
{
    struct usp_cursor cursor = usp_cursor_over(expression);
    *base = usp_read_u8(&cursor) - (unsigned)DW_OP_breg0;
    *offset = usp_read_sleb(&cursor);
    while (usp_cursor_left(&cursor)) {
        uint8_t operation = usp_read_u8(&cursor);
        if (operation == DW_OP_plus_uconst)
            *offset = (int64_t)((uint64_t)*offset + usp_read_uleb(&cursor));
        else if (operation == DW_OP_deref && out->load_count < USP_COUNT(out->load_offsets) &&
                 narrow(*offset, &out->load_offsets[out->load_count++]))
            *offset = 0;
        else
            return false;
    }
    return !cursor.failed && *base <= DW_OP_breg31 - DW_OP_breg0;
}

bool usp_switch_rule_of(const struct usp_arch *arch, const struct usp_row *row,
                        struct usp_rule *rule)
{
    struct usp_pool_switch found = {
        .cfa = USP_POOL_RULE_SWITCH, .needs_call = row->signal_frame, .via = row->via};
    unsigned base = row->rules.cfa.number;
    int64_t offset = row->rules.cfa.offset;
    if (row->rules.cfa.kind == USP_CFA_EXPRESSION
            ? !read_expression(usp_row_expression(row, row->rules.cfa.expression), &base, &offset,
                               &found)
            : row->rules.cfa.kind != USP_CFA_REGISTER)
        return false;
    found.base = (uint8_t)base;
    /* But for its CFA, it must be a row that the fast path takes. */
    struct usp_row plain = *row;
    plain.rules.cfa = usp_cfa_from(arch->fp, 0);
    plain.signal_frame = false;
    struct usp_rule rest = usp_compact_rule(arch, &plain);
    found.fp = rest.fp;
    /* The trampoline in old arm64 kernels has a row like that of a plain frame record. */
    bool may_be_trampoline = row->signal_frame && base == arch->fp && !found.load_count;
    if (rest.cfa != USP_RULE_FP || rest.ra != USP_RULE_RA_SAVED || rest.ra_offset >= 0 ||
        may_be_trampoline || base >= arch->register_count || base == arch->pc ||
        (base == arch->sp && !found.load_count && offset + rest.ra_offset < 0) ||
        !narrow(offset, &found.cfa_offset) || !narrow(rest.fp_offset, &found.fp_offset) ||
        !narrow(rest.ra_offset, &found.ra_offset))
        return false;
    memcpy(rule, &found, sizeof *rule);
    return true;
}
