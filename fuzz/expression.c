/* A byte that picks the architecture, and a DWARF expression, which is also all the memory. */
#include "fuzz.h"

#include "base/cursor.h"
#include "cfi/expression.h"
#include "engine/ebpf/switch_rule.h"

void fuzz_expression(struct usp_bytes input)
{
    static const struct usp_arch *const arches[] = {&usp_arch_x86_64, &usp_arch_i386,
                                                    &usp_arch_aarch64, &usp_arch_arm};
    struct usp_cursor cursor = usp_cursor_over(input);
    uint8_t choice = usp_read_u8(&cursor);
    const struct usp_arch *arch = arches[choice % USP_COUNT(arches)];
    struct usp_bytes expression = usp_read_bytes(&cursor, usp_cursor_left(&cursor));
    struct usp_registers registers = {.vector_granules = choice & 8};
    for (unsigned number = 1; number < arch->register_count; number++)
        usp_register_set(&registers, number, number % 4 ? number : USP_BIT(63));
    uint64_t cfa = choice;
    struct usp_expression_context context = {arch, &registers, &(struct usp_memory){.stack = input},
                                             choice, choice & 4 ? &cfa : NULL};
    usp_expression_evaluate(&context, expression, &(uint64_t){0});
    /* As a row's CFA, where it starts with its length. */
    struct usp_row row = {.expressions = expression, .ra = arch->ra, .signal_frame = choice & 16};
    row.rules.cfa.kind = USP_CFA_EXPRESSION;
    row.rules.registers[arch->ra] = usp_saved_at(-arch->word_size);
    usp_switch_rule_of(arch, &row, &(struct usp_rule){0});
}
