#include "engine/ebpf/window.h"

#include "cfi/expression.h"
#include "engine/ebpf/switch_rule.h"
#include "process/modules.h"
#include "table/builder.h"

_Static_assert(sizeof(struct usp_pool_window) + USP_TABLE_MAX_RULES * sizeof(struct usp_rule) +
                       (USP_TABLE_MOST_BOUNDED + 1) * USP_TABLE_ENTRY_SIZE <=
                   USP_POOL_LARGEST_RECORD,
               "a window fits a record");

struct stretch {
    struct usp_range addresses;
    struct usp_rule rule;
};

struct compiler {
    struct usp_table_builder builder;
    struct usp_range window;
    struct stretch *stretches; /* of the function that is being read */
};

uint64_t usp_window_file(struct usp_module *module)
{
    return usp_pool_mix(usp_module_state(module)->content_id, 0);
}

static struct usp_rule rule_of(const struct usp_arch *arch, const struct usp_row *row)
{
    struct usp_rule rule = usp_compact_rule(arch, row);
    if (rule.cfa == USP_RULE_SLOW)
        usp_switch_rule_of(arch, row, &rule);
    return rule;
}

static bool distance_from_sp(const struct usp_arch *arch, const struct usp_row *row,
                             uint64_t address, uint64_t bias, uint64_t sp, uint64_t *distance)
{
    struct usp_registers registers;
    registers.known = 0;
    registers.vector_granules = 0;
    registers.pc = address + bias;
    usp_register_set(&registers, arch->pc, registers.pc);
    usp_register_set(&registers, arch->sp, sp);
    struct usp_expression_context context = {arch, &registers, &(struct usp_memory){0}, bias, NULL};
    uint64_t cfa = 0;
    enum usp_evaluation evaluation =
        usp_expression_evaluate(&context, usp_row_expression(row, row->rules.cfa.expression), &cfa);
    *distance = cfa - sp;
    return evaluation == USP_EVALUATED;
}

/*
 * A CFA expression that uses only SP and PC, as in a PLT, reduces to a plain rule at each address.
 */
static void add_by_address(struct compiler *compiler, const struct usp_row *row,
                           struct usp_range addresses)
{
    const struct usp_arch *arch = compiler->builder.arch;
    /*
     * Evaluate twice, with different SPs and biases, to check that the result depends on neither.
     * This bias changes every bit but the offset in the page, which no real bias changes.
     */
    const uint64_t bias = UINT64_C(0x7ffffffff000);
    const uint64_t sp = UINT64_C(0x555555555555);
    struct usp_row plain = *row;
    uint64_t distance;
    uint64_t again;
    for (; addresses.start < addresses.end &&
           distance_from_sp(arch, row, addresses.start, 0, sp, &distance) &&
           distance_from_sp(arch, row, addresses.start, bias, 2 * sp, &again) && distance == again;
         addresses.start++) {
        plain.rules.cfa = (struct usp_cfa_rule){
            .kind = USP_CFA_REGISTER, .number = arch->sp, .offset = (int64_t)distance};
        struct stretch byte = {{addresses.start, addresses.start + 1},
                               usp_compact_rule(arch, &plain)};
        arrput(compiler->stretches, byte);
    }
    arrput(compiler->stretches, ((struct stretch){addresses, rule_of(arch, row)}));
}

static bool read_row(void *context, const struct usp_row *row)
{
    struct compiler *compiler = context;
    struct usp_range addresses = usp_range_within(row->addresses, compiler->window);
    if (addresses.start >= addresses.end)
        return true;
    if (row->rules.cfa.kind == USP_CFA_EXPRESSION && !row->signal_frame)
        add_by_address(compiler, row, addresses);
    else
        arrput(compiler->stretches,
               ((struct stretch){addresses, rule_of(compiler->builder.arch, row)}));
    return true;
}

static void end_function(void *context, struct usp_range function, bool is_sound)
{
    struct compiler *compiler = context;
    struct usp_table_builder *builder = &compiler->builder;
    if (!is_sound) {
        USP_CLEAR(compiler->stretches);
        usp_table_add_rule(builder, usp_range_within(function, compiler->window),
                           (struct usp_rule){.cfa = USP_RULE_DAMAGED});
    }
    struct usp_range last_byte = {function.end - 1, function.end};
    USP_EACH (stretch, compiler->stretches) {
        struct usp_rule rule = stretch->rule;
        usp_table_add_rule(
            builder, usp_range_within(stretch->addresses, (struct usp_range){0, last_byte.start}),
            rule);
        rule.via |= USP_POOL_ENDS_FUNCTION;
        usp_table_add_rule(builder, usp_range_within(stretch->addresses, last_byte), rule);
    }
    USP_CLEAR(compiler->stretches);
}

static struct usp_table compile(struct compiler *compiler, struct usp_lazy_table *source)
{
    struct usp_table_builder *builder = &compiler->builder;
    usp_table_begin(builder, compiler->window.start);
    usp_lazy_table_read(source, compiler->window,
                        &(struct usp_function_reader){read_row, end_function, compiler});
    if (builder->entry_count >= USP_TABLE_MOST_BOUNDED) {
        usp_table_begin(builder, compiler->window.start);
        usp_table_add_rule(builder, compiler->window, (struct usp_rule){.cfa = USP_RULE_SLOW});
    }
    return usp_table_finish(builder);
}

const struct usp_pool_window *usp_window_load(struct usp_pool *pool, struct usp_module *module,
                                              uint64_t address)
{
    uint64_t start = address >> USP_POOL_WINDOW_BITS << USP_POOL_WINDOW_BITS;
    struct compiler compiler = {.window = {start, start + USP_BIT(USP_POOL_WINDOW_BITS)}};
    usp_table_builder_init(&compiler.builder, module->object->arch);
    struct usp_table table = compile(&compiler, module->table);
    size_t rule_count = arrlenu(compiler.builder.rules);
    size_t rules_size = rule_count * sizeof(struct usp_rule);
    struct usp_pool_window *window =
        usp_pool_begin(pool, usp_pool_window_key(usp_window_file(module), address),
                       sizeof *window + rules_size + usp_table_entries_size(&table));
    for (uint32_t block = 0; block <= USP_POOL_WINDOW_BLOCKS; block++)
        window->blocks[block] = table.blocks[USP_MIN(block, table.block_count)];
    window->rule_count = (uint32_t)rule_count;
    memcpy(window->rules, compiler.builder.rules, rules_size);
    memcpy(window->rules + rule_count, table.entries, usp_table_entries_size(&table));
    usp_pool_publish(pool);
    usp_table_builder_deinit(&compiler.builder);
    arrfree(compiler.stretches);
    return window;
}
