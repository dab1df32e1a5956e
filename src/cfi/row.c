#include "cfi/row.h"

struct usp_row usp_signal_row(const struct usp_arch *arch)
{
    struct usp_row row = {.ra = arch->pc, .via = USP_VIA_SIGNAL_FRAME, .signal_frame = true};
    row.rules.cfa = (struct usp_cfa_rule){.kind = USP_CFA_REGISTER, .number = arch->sp};
    for (unsigned number = 0; number < arch->register_count; number++)
        row.rules.registers[number] =
            (struct usp_register_rule){.where = USP_AT_CFA, .offset = arch->signal_context[number]};
    return row;
}
