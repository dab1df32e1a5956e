#include "runtime/hotspot/strategy.h"

#include "cfi/code/lookahead.h"
#include "runtime/hotspot/flow_analysis.h"
#include "runtime/hotspot/loop_poll.h"
#include "runtime/hotspot/routines.h"
#include "runtime/hotspot/scopes.h"

/* Every frame ends with the caller's FP and the return address, just below the CFA. */
static struct usp_row row_below(const struct usp_arch *arch, unsigned base, int64_t offset)
{
    struct usp_row row = {.ra = arch->ra};
    row.rules.cfa =
        (struct usp_cfa_rule){.kind = USP_CFA_REGISTER, .number = (uint16_t)base, .offset = offset};
    row.rules.registers[arch->ra] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -USP_JVM_WORD};
    row.rules.registers[arch->fp] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -2 * USP_JVM_WORD};
    return row;
}

static struct usp_jvm_location location_in_row(const struct usp_row *row, unsigned number)
{
    const struct usp_register_rule *saved = &row->rules.registers[number];
    if (saved->where == USP_AT_CFA)
        return usp_jvm_location_at(row->rules.cfa.number, row->rules.cfa.offset + saved->offset,
                                   true);
    if (saved->where == USP_IN_REGISTER)
        return usp_jvm_location_at(saved->number, 0, false);
    return saved->where <= USP_SAME ? usp_jvm_location_at(number, 0, false)
                                    : (struct usp_jvm_location){0};
}

static struct usp_jvm_rule rule_of_row(const struct usp_arch *arch, const struct usp_row *row)
{
    return (struct usp_jvm_rule){
        .pc = location_in_row(row, arch->ra),
        .sp = usp_jvm_location_at(row->rules.cfa.number, row->rules.cfa.offset, false),
        .fp = location_in_row(row, arch->fp),
    };
}

static struct usp_jvm_rule rule_below(const struct usp_arch *arch, unsigned base, int64_t offset)
{
    struct usp_row row = row_below(arch, base, offset);
    return rule_of_row(arch, &row);
}

static struct usp_jvm_rule frameless_rule(const struct usp_arch *arch)
{
    return (struct usp_jvm_rule){
        .pc = usp_has_link_register(arch) ? usp_jvm_location_at(arch->link_register, 0, false)
                                          : usp_jvm_location_at(arch->sp, 0, true),
        .sp = usp_jvm_location_at(arch->sp, usp_pushed_by_call(arch), false),
        .fp = usp_jvm_location_at(arch->fp, 0, false),
    };
}

/* Adapters and the interpreter's entry both move SP, so the frame stores the caller's own SP. */
static struct usp_jvm_rule interpreted_rule(const struct usp_arch *arch)
{
    struct usp_jvm_rule rule = rule_below(arch, arch->fp, 2 * USP_JVM_WORD);
    rule.sp = usp_jvm_location_at(arch->fp, USP_JVM_SENDER_SP_SLOT * USP_JVM_WORD, true);
    rule.method = usp_jvm_location_at(arch->fp, USP_JVM_METHOD_SLOT * USP_JVM_WORD, true);
    return rule;
}

struct body {
    const struct usp_jvm *jvm;
    const struct usp_blob *blob;
    struct usp_range undescribed; /* the stretch being searched, which ends at the next PcDesc */
    uint64_t first_point;
};

static bool is_point(struct body *body, uint64_t address)
{
    if (address < body->undescribed.start || address > body->undescribed.end)
        body->undescribed = (struct usp_range){
            address, usp_scopes_next(body->jvm, body->blob, address) ?: UINT64_MAX};
    return address == body->undescribed.end;
}

/*
 * Whether the frame has its declared size here. That holds at a call that has debug information,
 * since the JVM may walk the stack there. C1 also describes each instruction that may trap.
 */
static bool is_in_body(void *context, uint64_t pc, uint64_t return_address)
{
    enum {
        LAST_TIER_OF_C1 = 3
    };
    struct body *body = context;
    bool may_trap = is_point(body, pc);
    bool is_described_call = return_address && is_point(body, return_address);
    if (!body->first_point && (may_trap || is_described_call))
        body->first_point = is_described_call ? return_address : pc;
    return is_described_call || (may_trap && body->blob->tier <= LAST_TIER_OF_C1 &&
                                 !body->jvm->layout.describes_all_code);
}

struct usp_jvm_rule usp_jvm_rule_ahead(const struct usp_jvm *jvm, struct usp_blob *blob,
                                       uint64_t pc, uint64_t *first_point)
{
    const struct usp_arch *arch = jvm->arch;
    struct usp_row declared = row_below(arch, arch->sp, blob->frame_size);
    struct body body = {.jvm = jvm, .blob = blob};
    struct usp_lookahead task = {
        .arch = arch,
        .address = blob->code.start,
        .function = usp_routine_at(jvm, blob, pc).code,
        .code = usp_blob_bytes(blob, blob->code),
        .context = &body,
        .body_row = usp_blob_is_nmethod(blob) ? &declared : NULL,
        .is_in_body = is_in_body,
    };
    struct usp_row row;
    bool is_found = usp_look_ahead(&task, pc, &row);
    *first_point = body.first_point;
    return is_found ? rule_of_row(arch, &row) : (struct usp_jvm_rule){0};
}

struct usp_jvm_rule usp_jvm_rule_by(enum usp_jvm_strategy strategy, const struct usp_jvm *jvm,
                                    struct usp_blob *blob, uint64_t pc)
{
    const struct usp_arch *arch = jvm->arch;
    switch (strategy) {
    case USP_STRATEGY_FRAME_SIZE:
    case USP_STRATEGY_FRAME_SIZE_AND_PUSH:
        if (!blob->frame_size)
            break;
        return rule_below(arch, arch->sp,
                          blob->frame_size +
                              (strategy == USP_STRATEGY_FRAME_SIZE ? 0 : usp_pushed_by_call(arch)));
    case USP_STRATEGY_FRAMELESS:
        return frameless_rule(arch);
    case USP_STRATEGY_THROWING:
        return (struct usp_jvm_rule){
            .pc = usp_jvm_location_at(jvm->layout.throwing_pc_register, 0, false),
            .sp = usp_jvm_location_at(arch->sp, 0, false),
            .fp = usp_jvm_location_at(arch->fp, 0, false)};
    case USP_STRATEGY_FRAME_RECORD:
        return rule_below(arch, arch->fp, 2 * USP_JVM_WORD);
    case USP_STRATEGY_INTERPRETED:
        return interpreted_rule(arch);
    case USP_STRATEGY_AHEAD:
        return usp_jvm_rule_ahead(jvm, blob, pc, &(uint64_t){0});
    case USP_STRATEGY_LOOP_POLL:
        return usp_loop_poll_rule(jvm, blob, pc);
    case USP_STRATEGY_FROM_START:
    case USP_STRATEGY_FROM_START_SLOTS:
        return usp_jvm_rule_from_start(jvm, blob, pc, strategy == USP_STRATEGY_FROM_START_SLOTS);
    case USP_STRATEGY_NONE:
        break;
    }
    return (struct usp_jvm_rule){0};
}
