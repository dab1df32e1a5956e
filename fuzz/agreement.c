#include "agreement.h"

#include "fuzz.h"

#include "rule/step.h"
#include "table/builder.h"
#include "walk/full_step.h"

enum {
    /* A file's functions are no longer than itself. Of what claims more, the ends are tried. */
    ADDRESSES_A_BYTE = 4,
    STACK = 0x70000000,
};

struct trial {
    const struct usp_arch *arch;
    struct usp_table table;
    const struct usp_rule *rules;
    uint64_t address_budget;
    uint64_t end; /* of the last row */
};

/* Each address holds a number of its own. */
static bool read_anywhere(void *context, uint64_t address, size_t size, void *out)
{
    (void)context;
    uint64_t value = fuzz_mix(address);
    memcpy(out, &value, size);
    return true;
}

static void check_step(const struct usp_arch *arch, const struct usp_rule *rule,
                       const struct usp_row *row)
{
    struct usp_memory memory = {.read = read_anywhere};
    struct usp_full_state full = {.address_mask = UINT64_MAX};
    for (unsigned number = 0; number < arch->register_count; number++)
        usp_register_set(&full.registers, number,
                         STACK + fuzz_mix(row->addresses.start + number) % 256);
    const uint64_t *values = full.registers.value;
    struct usp_step_state fast = {.sp = values[arch->sp],
                                  .fp = values[arch->fp],
                                  .link =
                                      usp_has_link_register(arch) ? values[arch->link_register] : 0,
                                  .address_mask = UINT64_MAX,
                                  .fp_known = true,
                                  .link_known = usp_has_link_register(arch)};
    enum usp_step_result result = usp_step(rule, arch->word_size, &memory, &fast);
    enum usp_end end = usp_full_step(arch, row, 0, &memory, &full);
    FUZZ_CHECK(result != USP_STEP_UNREADABLE);
    if (result == USP_STEP_DECLINED)
        return;
    FUZZ_CHECK(end == (result == USP_STEP_ROOT ? USP_END_ROOT : USP_END_NOT_YET));
    if (result == USP_STEP_ROOT)
        return;
    FUZZ_CHECK(fast.pc == full.registers.pc);
    FUZZ_CHECK(fast.sp == values[arch->sp]);
    FUZZ_CHECK(usp_register_known(&full.registers, arch->fp) && fast.fp == values[arch->fp]);
}

/* Returns the one index that the table has for all these addresses. */
static uint32_t index_throughout(struct trial *trial, struct usp_range addresses)
{
    uint32_t index = usp_table_lookup(&trial->table, addresses.end - 1);
    FUZZ_CHECK(usp_table_lookup(&trial->table, addresses.start) == index);
    for (uint64_t address = addresses.start; address < addresses.end && trial->address_budget;
         address++, trial->address_budget--)
        FUZZ_CHECK(usp_table_lookup(&trial->table, address) == index);
    return index;
}

static void check_gap(struct trial *trial, struct usp_range next)
{
    FUZZ_CHECK(trial->end <= next.start && next.start < next.end);
    if (trial->end < next.start)
        FUZZ_CHECK(index_throughout(trial, (struct usp_range){trial->end, next.start}) ==
                   USP_RULE_INDEX_NONE);
    trial->end = next.end;
}

static bool check_row(void *context, const struct usp_row *row)
{
    struct trial *trial = context;
    check_gap(trial, row->addresses);
    uint32_t index = index_throughout(trial, row->addresses);
    FUZZ_CHECK(index != USP_RULE_INDEX_NONE && index != USP_RULE_INDEX_DAMAGED);
    check_step(trial->arch, &trial->rules[index], row);
    return true;
}

static bool pass_over(void *context, const struct usp_row *row)
{
    (void)context, (void)row;
    return true;
}

void fuzz_check_table(const struct usp_object *object, struct usp_unwind_info *info,
                      const struct usp_function *functions)
{
    struct usp_table_builder builder;
    usp_table_builder_init(&builder, object->arch);
    struct trial trial = {.arch = object->arch,
                          .table = usp_table_build(&builder, object, info, functions),
                          .address_budget = ADDRESSES_A_BYTE * object->image.size};
    trial.rules = builder.rules;
    trial.end = trial.table.base;
    USP_EACH (function, functions) {
        struct usp_range addresses = function->addresses;
        if (addresses.start < trial.table.base ||
            addresses.end - trial.table.base >= USP_TABLE_MAX_SPAN)
            continue;
        if (usp_unwind_info_rows(info, function, pass_over, NULL, NULL)) {
            usp_unwind_info_rows(info, function, check_row, &trial, NULL);
        } else {
            check_gap(&trial, addresses);
            FUZZ_CHECK(index_throughout(&trial, addresses) == USP_RULE_INDEX_DAMAGED);
        }
    }
    FUZZ_CHECK(usp_table_lookup(&trial.table, trial.end) == USP_RULE_INDEX_NONE);
    usp_table_builder_deinit(&builder);
}
