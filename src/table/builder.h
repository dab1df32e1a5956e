/* Compiles functions' rows into a compact table. */
#pragma once

#include "base/intern.h"
#include "cfi/info.h"
#include "rule/table.h"

/* The block index is flat, so a table reaches this far from its first address. */
#define USP_TABLE_MAX_SPAN (UINT64_C(4) << 30)

enum {
    USP_RECENT_ROW_BITS = 9
};

struct usp_recent_row {
    int64_t cfa_offset;
    uint64_t fp;
    uint64_t ra;
    uint64_t rest;
    uint32_t rule;
};

/* The tables that one builder makes share its list of rules. */
struct usp_table_builder {
    const struct usp_arch *arch;
    struct usp_rule *rules; /* stb_ds arrays */
    uint32_t *blocks;
    uint8_t *entries; /* from malloc */
    size_t entries_room;
    struct usp_intern_set rule_set;
    struct usp_recent_row recent_rows[1 << USP_RECENT_ROW_BITS];
    uint64_t base;
    uint64_t end; /* of the last row */
    uint32_t entry_count;
    uint32_t last_rule;
    uint64_t row_count;
    struct usp_damage damage;
};

struct usp_rule usp_compact_rule(const struct usp_arch *arch, const struct usp_row *row);

void usp_table_builder_init(struct usp_table_builder *builder, const struct usp_arch *arch);
void usp_table_builder_deinit(struct usp_table_builder *builder);

/* Starts an empty table. */
void usp_table_begin(struct usp_table_builder *builder, uint64_t base);
/* Functions come by rising address. A damaged one gets the rule that says so. */
void usp_table_add(struct usp_table_builder *builder, struct usp_unwind_info *info,
                   const struct usp_function *function);
/* The same for one rule. */
void usp_table_add_rule(struct usp_table_builder *builder, struct usp_range addresses,
                        struct usp_rule rule);
/* The table lies in the builder's memory until the next one is begun. It is zeroed on failure. */
struct usp_table usp_table_finish(struct usp_table_builder *builder);

/* All three steps, for a sorted stb_ds array of an object's functions. */
struct usp_table usp_table_build(struct usp_table_builder *builder, const struct usp_object *object,
                                 struct usp_unwind_info *info,
                                 const struct usp_function *functions);

static inline size_t usp_table_index_size(const struct usp_table *table)
{
    return (table->block_count + (size_t)1) * sizeof *table->blocks;
}

static inline size_t usp_table_entries_size(const struct usp_table *table)
{
    return (size_t)table->blocks[table->block_count] * USP_TABLE_ENTRY_SIZE + USP_TABLE_PADDING;
}
