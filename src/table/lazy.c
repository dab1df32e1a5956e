#include "table/lazy.h"

#include "base/arena.h"
#include "table/builder.h"

struct compiled_function {
    uint64_t start;
    struct usp_function function;
    struct usp_table table;
};

struct usp_lazy_table {
    struct usp_unwind_info *info;
    struct usp_table_builder builder;
    struct compiled_function *compiled;
    struct usp_intern_set compiled_set;
    struct usp_arena arena;
};

struct usp_lazy_table *usp_lazy_table_create(const struct usp_unwind_source *source)
{
    struct usp_lazy_table *table = USP_NEW(struct usp_lazy_table);
    table->info = usp_unwind_info_create(source);
    usp_table_builder_init(&table->builder, source->object->arch);
    return table;
}

void usp_lazy_table_destroy(struct usp_lazy_table *table)
{
    if (!table)
        return;
    usp_unwind_info_destroy(table->info);
    usp_table_builder_deinit(&table->builder);
    arrfree(table->compiled);
    usp_intern_deinit(&table->compiled_set);
    usp_arena_deinit(&table->arena);
    free(table);
}

static struct usp_table compile(struct usp_lazy_table *table, const struct usp_function *function)
{
    usp_table_begin(&table->builder, function->addresses.start);
    usp_table_add(&table->builder, table->info, function);
    struct usp_table built = usp_table_finish(&table->builder);
    built.entries = usp_arena_copy(&table->arena, built.entries, usp_table_entries_size(&built));
    built.blocks = usp_arena_copy(&table->arena, built.blocks, usp_table_index_size(&built));
    return built;
}

static const struct compiled_function *compiled_at(struct usp_lazy_table *table, uint64_t address)
{
    struct compiled_function wanted = {0};
    if (!usp_unwind_info_find(table->info, address, &wanted.function))
        return NULL;
    wanted.start = wanted.function.addresses.start;
    uint32_t index = USP_INTERN(&table->compiled_set, table->compiled, wanted, sizeof wanted.start);
    struct compiled_function *compiled = &table->compiled[index];
    if (!compiled->table.blocks)
        compiled->table = compile(table, &compiled->function);
    return compiled;
}

struct usp_rule usp_lazy_table_rule(struct usp_lazy_table *table, uint64_t address)
{
    const struct compiled_function *compiled = compiled_at(table, address);
    uint32_t index = compiled ? usp_table_lookup(&compiled->table, address) : USP_RULE_INDEX_NONE;
    return table->builder.rules[index];
}

bool usp_lazy_table_row(struct usp_lazy_table *table, uint64_t address, struct usp_row *row)
{
    const struct compiled_function *compiled = compiled_at(table, address);
    return compiled && usp_table_lookup(&compiled->table, address) != USP_RULE_INDEX_DAMAGED &&
           usp_unwind_info_row_at(table->info, &compiled->function, address, row);
}

uint64_t usp_lazy_table_function(struct usp_lazy_table *table, uint64_t address)
{
    struct usp_function function;
    return usp_unwind_info_find(table->info, address, &function) ? function.addresses.start
                                                                 : address;
}
