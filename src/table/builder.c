#include "table/builder.h"

static const struct usp_rule slow_rule = {.cfa = USP_RULE_SLOW};

struct usp_rule usp_compact_rule(const struct usp_arch *arch, const struct usp_row *row)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    const struct usp_register_rule *fp = &row->rules.registers[arch->fp];
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    bool cfa_fits = cfa->kind == USP_CFA_REGISTER && cfa->offset == (int32_t)cfa->offset &&
                    (cfa->number == arch->sp || cfa->number == arch->fp);
    bool fp_fits = fp->where <= USP_SAME || fp->where == USP_AT_CFA;
    bool ra_in_link = ra->where <= USP_SAME && row->ra == arch->link_register;
    bool ra_fits = ra->where == USP_AT_CFA || ra->where == USP_UNDEFINED || ra_in_link;
    bool sp_is_cfa = row->rules.registers[arch->sp].where == USP_UNSPECIFIED;
    /* The fast path compares addresses, which could wrap around. */
    bool ra_is_below_sp = usp_row_saves_return_below_sp(arch, row);
    if (ra_is_below_sp || !cfa_fits || !fp_fits || !ra_fits || !sp_is_cfa || row->signal_frame ||
        row->interrupts_caller || row->fallback_cfa || row->skips_frames ||
        usp_row_may_land_throw(arch, row) || usp_row_saves_link_above_cfa(arch, row))
        return slow_rule;
    return (struct usp_rule){
        .cfa = cfa->number == arch->sp ? USP_RULE_SP : USP_RULE_FP,
        .cfa_offset = (int32_t)cfa->offset,
        .fp = fp->where != USP_AT_CFA ? USP_RULE_FP_SAME
              : fp->in_red_zone       ? USP_RULE_FP_RED_ZONE
                                      : USP_RULE_FP_SAVED,
        .fp_offset = fp->offset,
        .ra = ra->where == USP_AT_CFA ? USP_RULE_RA_SAVED
              : ra_in_link            ? USP_RULE_RA_IN_LINK
                                      : USP_RULE_RA_UNDEFINED,
        .ra_offset = ra->offset,
        .via = row->via,
    };
}

static uint32_t index_of_rule(struct usp_table_builder *builder, struct usp_rule rule)
{
    /* A full list costs speed, never truth. */
    if (arrlenu(builder->rules) == USP_TABLE_MAX_RULES)
        return USP_RULE_INDEX_SLOW;
    uint32_t index = USP_TRY_INTERN(&builder->rule_set, builder->rules, rule, sizeof rule);
    return index == USP_NOT_INTERNED ? USP_RULE_INDEX_SLOW : index;
}

__attribute__((noinline, cold)) static uint32_t index_of_new_row(struct usp_table_builder *builder,
                                                                 const struct usp_row *row)
{
    return index_of_rule(builder, usp_compact_rule(builder->arch, row));
}

USP_INLINE uint64_t word_of(const struct usp_register_rule *rule)
{
    uint64_t word;
    _Static_assert(sizeof word == sizeof *rule, "a register's rule is one word");
    memcpy(&word, rule, sizeof word);
    return word;
}

/* A file has few distinct rows: knowing one again by its raw words is cheaper than compacting it.
 */
USP_INLINE uint32_t index_of_row(struct usp_table_builder *builder, const struct usp_row *row)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    const struct usp_register_rule *registers = row->rules.registers;
    uint64_t fp = word_of(&registers[builder->arch->fp]);
    uint64_t ra = word_of(&registers[row->ra]);
    uint32_t cfa_rest = cfa->number | cfa->kind << 16 | (uint32_t)cfa->ra_signed << 24;
    uint32_t row_rest =
        row->ra | row->via << 8 |
        (row->signal_frame || row->interrupts_caller || row->fallback_cfa || row->skips_frames)
            << 16 |
        (uint32_t)(registers[builder->arch->sp].where + 1) << 24 |
        (uint32_t)registers[builder->arch->result_register].where << 28;
    uint64_t rest = (uint64_t)row_rest << 32 | cfa_rest;
    struct usp_recent_row *recent =
        &builder->recent_rows[((uint64_t)cfa->offset + (fp << 16) + cfa->number) *
                                  USP_HASH_MULTIPLIER >>
                              (64 - USP_RECENT_ROW_BITS)];
    if (USP_UNLIKELY(((uint64_t)(recent->cfa_offset ^ cfa->offset) | (recent->fp ^ fp) |
                      (recent->ra ^ ra) | (recent->rest ^ rest))))
        *recent =
            (struct usp_recent_row){cfa->offset, fp, ra, rest, index_of_new_row(builder, row)};
    return recent->rule;
}

void usp_table_builder_init(struct usp_table_builder *builder, const struct usp_arch *arch)
{
    *builder = (struct usp_table_builder){.arch = arch};
    index_of_rule(builder, (struct usp_rule){.cfa = USP_RULE_NONE});
    index_of_rule(builder, slow_rule);
    index_of_rule(builder, (struct usp_rule){.cfa = USP_RULE_DAMAGED});
}

void usp_table_builder_deinit(struct usp_table_builder *builder)
{
    arrfree(builder->rules);
    arrfree(builder->blocks);
    free(builder->entries);
    usp_intern_deinit(&builder->rule_set);
}

void usp_table_begin(struct usp_table_builder *builder, uint64_t base)
{
    USP_CLEAR(builder->blocks);
    builder->base = builder->end = base;
    builder->entry_count = 0;
    builder->last_rule = UINT32_MAX;
}

USP_INLINE void add_entry(struct usp_table_builder *builder, uint64_t address, uint32_t rule)
{
    if (rule == builder->last_rule)
        return;
    builder->last_rule = rule;
    uint64_t offset = address - builder->base;
    while (USP_UNLIKELY(arrlenu(builder->blocks) <= offset >> USP_TABLE_BLOCK_BITS))
        if (!USP_TRY_PUT(builder->blocks, builder->entry_count))
            return;
    uint32_t entry = (uint32_t)offset % (1 << USP_TABLE_BLOCK_BITS) << USP_TABLE_RULE_BITS | rule;
    size_t at = (size_t)builder->entry_count * USP_TABLE_ENTRY_SIZE;
    if (USP_UNLIKELY(at + sizeof entry > builder->entries_room)) {
        uint8_t *grown = usp_try_realloc(builder->entries, 2 * (at + sizeof entry));
        if (!grown)
            return;
        builder->entries = grown;
        builder->entries_room = 2 * (at + sizeof entry);
    }
    builder->entry_count++;
    memcpy(builder->entries + at, &entry, sizeof entry);
}

USP_INLINE void add_range(struct usp_table_builder *builder, struct usp_range range, uint32_t rule)
{
    if (range.start > builder->end)
        add_entry(builder, builder->end, USP_RULE_INDEX_NONE);
    add_entry(builder, range.start, rule);
    builder->end = range.end;
}

void usp_table_add_rule(struct usp_table_builder *builder, struct usp_range addresses,
                        struct usp_rule rule)
{
    if (addresses.start >= builder->end && addresses.start < addresses.end)
        add_range(builder, addresses, index_of_rule(builder, rule));
}

static bool add_row(void *context, const struct usp_row *row)
{
    struct usp_table_builder *builder = context;
    if (USP_UNLIKELY(row->addresses.start < builder->end))
        return true;
    add_range(builder, row->addresses, index_of_row(builder, row));
    builder->row_count++;
    return true;
}

void usp_table_add(struct usp_table_builder *builder, struct usp_unwind_info *info,
                   const struct usp_function *function)
{
    if (function->addresses.start < builder->end ||
        function->addresses.end - builder->base >= USP_TABLE_MAX_SPAN) {
        usp_damage_note(&builder->damage, usp_function_format_name(function),
                        "a function lies more than 4 GB from the rest", function->record);
        return;
    }
    size_t block_count = arrlenu(builder->blocks);
    uint32_t entry_count = builder->entry_count;
    uint32_t last_rule = builder->last_rule;
    uint64_t end = builder->end;
    uint64_t row_count = builder->row_count;
    if (usp_unwind_info_rows(info, function, add_row, builder, &builder->damage))
        return;
    USP_TRY_RESIZE(builder->blocks, block_count);
    builder->entry_count = entry_count;
    builder->last_rule = last_rule;
    builder->end = end;
    builder->row_count = row_count;
    add_range(builder, function->addresses, USP_RULE_INDEX_DAMAGED);
}

struct usp_table usp_table_finish(struct usp_table_builder *builder)
{
    add_entry(builder, builder->end, USP_RULE_INDEX_NONE);
    uint32_t block_count = (uint32_t)arrlenu(builder->blocks);
    USP_TRY_PUT(builder->blocks, builder->entry_count);
    if (usp_has_failed()) { /* some rows may have been given the slow rule for want of their own */
        memset(builder->recent_rows, 0, sizeof builder->recent_rows);
        return (struct usp_table){0};
    }
    return (struct usp_table){builder->base, builder->blocks, builder->entries, block_count};
}

struct usp_table usp_table_build(struct usp_table_builder *builder, const struct usp_object *object,
                                 struct usp_unwind_info *info, const struct usp_function *functions)
{
    size_t count = arrlenu(functions);
    size_t first = 0;
    /* One stray address must not push the real code out of reach. */
    while (first + 1 < count &&
           functions[count - 1].addresses.end - functions[first].addresses.start >=
               USP_TABLE_MAX_SPAN &&
           !usp_object_segment(object, functions[first].addresses.start))
        first++;
    usp_table_begin(builder, count ? functions[first].addresses.start : 0);
    USP_EACH (function, functions)
        usp_table_add(builder, info, function);
    return usp_table_finish(builder);
}
