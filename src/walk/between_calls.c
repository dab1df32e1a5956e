#include "walk/between_calls.h"

#include "cfi/code/lookahead.h"
#include "walk/throw.h"
#include "walk/transit.h"

struct lookup {
    struct usp_rule_cache *cache;
    const struct usp_space *space;
};

static const struct usp_row *row_at(void *context, uint64_t call)
{
    const struct lookup *lookup = context;
    const struct usp_cached_row *cached = usp_rule_cache_row(lookup->cache, lookup->space, call);
    return cached ? &cached->row : NULL;
}

static bool look_ahead(struct lookup lookup, const struct usp_snapshot *snapshot, uint64_t pc,
                       bool is_exidx, struct usp_row *row)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, pc);
    struct usp_lookahead task = {
        .arch = snapshot->arch,
        .function = usp_function_around(snapshot->space, pc),
        .row_at = row_at,
        .context = &lookup,
        .trusts_stubs = is_exidx,
    };
    task.code = usp_mapping_code(mapping, pc, &task.address);
    task.object = task.code.size ? mapping->module->object : NULL;
    return usp_look_ahead(&task, pc, row);
}

/* For where the way ahead ends in a switch, an endless loop or a tail call through a pointer. */
static bool analyse_function(const struct usp_snapshot *snapshot, uint64_t address,
                             struct usp_row *row)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    uint64_t file_address;
    return usp_mapping_file_address(mapping, address, &file_address) &&
           usp_lazy_table_derived_row(mapping->module->table, file_address, row) &&
           row->rules.cfa.kind == USP_CFA_REGISTER &&
           row->rules.registers[row->ra].where != USP_UNDEFINED;
}

/* Only after its mark for branches does CFI say that a function is a root, or the lazy binder. */
static bool is_described_late(struct lookup lookup, const struct usp_snapshot *snapshot,
                              uint64_t address, struct usp_row *row)
{
    struct usp_instruction mark = usp_snapshot_instruction(snapshot, address);
    const struct usp_row *next =
        mark.flow == USP_FLOW_NEXT ? row_at(&lookup, address + mark.length) : NULL;
    if (!next)
        return false;
    *row = *next;
    return row->rules.registers[row->ra].where == USP_UNDEFINED ||
           (!mark.operations[0].kind && usp_row_saves_link_above_cfa(snapshot->arch, row) &&
            usp_mend_misplaced_cfa(snapshot->arch, row));
}

/* On arm, a new thread has no record of its own until it has called its function. */
static bool starts_thread(const struct usp_snapshot *snapshot, uint64_t pc)
{
    enum {
        LONGEST_START = 3
    };
    for (unsigned i = 0; i < LONGEST_START; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
        pc += next.length;
        if (next.flow != USP_FLOW_NEXT)
            return next.flow == USP_FLOW_CALL && !next.target && usp_ends_thread(snapshot, pc);
    }
    return false;
}

/* On aarch64 a throw ends by raising SP to the catcher's, when its record says that all is done. */
static bool ends_throw(const struct usp_snapshot *snapshot, uint64_t address,
                       const struct usp_row *record)
{
    const struct usp_arch *arch = snapshot->arch;
    if (arch != &usp_arch_aarch64 || !usp_cfa_is_from(&record->rules.cfa, arch->sp) ||
        record->rules.cfa.offset)
        return false;
    struct usp_operation move = usp_snapshot_instruction(snapshot, address).operations[0];
    return move.kind == USP_OP_ADD && move.value == arch->sp && move.offset > 0;
}

static bool cfa_of(const struct usp_registers *registers, unsigned base, int64_t offset,
                   uint64_t *cfa)
{
    if (!usp_register_known(registers, base))
        return false;
    *cfa = registers->value[base] + (uint64_t)offset;
    return true;
}

/* On arm, clang saves nothing in a function that never returns. */
static bool has_lost_link(const struct usp_snapshot *snapshot, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    uint64_t depth = address - usp_function_around(snapshot->space, address).start;
    uint64_t file_address;
    struct usp_row row;
    return usp_mapping_file_address(mapping, address, &file_address) &&
           usp_lazy_table_derived_row(mapping->module->table, file_address - depth, &row) &&
           !usp_lazy_table_derived_row(mapping->module->table, file_address, &row);
}

static bool is_ordinary(const struct usp_arch *arch, const struct usp_row *record)
{
    return (record->via == USP_VIA_CFI || record->via == USP_VIA_EXIDX ||
            record->via == USP_VIA_COMPACT_UNWIND) &&
           record->rules.cfa.kind == USP_CFA_REGISTER && !record->signal_frame &&
           record->rules.registers[record->ra].where != USP_UNDEFINED &&
           !usp_row_may_land_throw(arch, record) && !usp_row_saves_link_above_cfa(arch, record);
}

enum usp_doubt usp_doubt_record(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                                const struct usp_frame *frame,
                                const struct usp_registers *registers, struct usp_row *row)
{
    uint64_t address = usp_frame_instruction(frame);
    struct lookup lookup = {cache, snapshot->space};
    struct usp_cached_rule *here = usp_rule_cache_rule(cache, snapshot->space, address);
    if (!here || here->obstacle || here->holds_between_calls)
        return USP_RECORD_HOLDS;
    bool names_link = here->rule.ra == USP_RULE_RA_IN_LINK;
    if (names_link && is_described_late(lookup, snapshot, address, row))
        return USP_RECORD_CONTRADICTED;
    if (names_link && (usp_is_in_context_start(snapshot, address) ||
                       (snapshot->arch == &usp_arch_arm &&
                        starts_thread(snapshot, usp_frame_code(snapshot, frame, registers)))))
        return USP_RECORD_OF_ROOT;
    const struct usp_row *record = row_at(&lookup, address);
    if (record && names_link && ends_throw(snapshot, address, record))
        return usp_row_of_catcher(snapshot, registers, record, row) ? USP_RECORD_CONTRADICTED
                                                                    : USP_RECORD_LINK_LOST;
    if (record && is_ordinary(snapshot->arch, record)) {
        struct usp_cfa_rule said = record->rules.cfa; /* the next lookup may replace the record */
        uint64_t recorded;
        uint64_t found;
        if (look_ahead(lookup, snapshot, usp_frame_code(snapshot, frame, registers),
                       record->via == USP_VIA_EXIDX, row) ||
            analyse_function(snapshot, address, row)) {
            if (!cfa_of(registers, row->rules.cfa.number, row->rules.cfa.offset, &found))
                return USP_RECORD_HOLDS;
            if (!cfa_of(registers, said.number, said.offset, &recorded) || recorded != found)
                return USP_RECORD_CONTRADICTED;
        } else if (names_link && snapshot->arch == &usp_arch_arm &&
                   has_lost_link(snapshot, address)) {
            return USP_RECORD_LINK_LOST;
        }
    }
    here->holds_between_calls = true;
    return USP_RECORD_HOLDS;
}
