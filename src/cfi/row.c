#include "cfi/row.h"

#include "base/cursor.h"

struct usp_bytes usp_row_expression(const struct usp_row *row, int32_t offset)
{
    struct usp_cursor cursor = usp_cursor_at(row->expressions, (uint64_t)offset);
    return usp_read_bytes(&cursor, usp_read_uleb(&cursor));
}

struct usp_row usp_signal_row(const struct usp_arch *arch, int32_t context_offset)
{
    struct usp_row row = {.ra = arch->pc, .via = USP_VIA_SIGNAL_FRAME, .signal_frame = true};
    row.rules.cfa = usp_cfa_from(arch->sp, 0);
    for (unsigned number = 0; number < arch->register_count; number++)
        row.rules.registers[number] = usp_saved_at(context_offset + arch->signal_context[number]);
    return row;
}
