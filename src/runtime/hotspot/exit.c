#include "runtime/hotspot/exit.h"

#include "cfi/code/lookahead.h"
#include "runtime/hotspot/routines.h"
#include "runtime/hotspot/scopes.h"
#include "runtime/hotspot/tracer.h"

/* Every frame ends in the caller's FP and the return address. */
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

static struct usp_place place_in_row(const struct usp_row *row, unsigned number)
{
    const struct usp_register_rule *rule = &row->rules.registers[number];
    if (rule->where == USP_AT_CFA)
        return usp_place_at(row->rules.cfa.number, row->rules.cfa.offset + rule->offset, true);
    if (rule->where == USP_IN_REGISTER)
        return usp_place_at(rule->number, 0, false);
    return rule->where <= USP_SAME ? usp_place_at(number, 0, false) : (struct usp_place){0};
}

static struct usp_exit exit_of_row(const struct usp_arch *arch, const struct usp_row *row)
{
    return (struct usp_exit){
        .pc = place_in_row(row, arch->ra),
        .sp = usp_place_at(row->rules.cfa.number, row->rules.cfa.offset, false),
        .fp = place_in_row(row, arch->fp),
    };
}

static struct usp_exit exit_below(const struct usp_arch *arch, unsigned base, int64_t offset)
{
    struct usp_row row = row_below(arch, base, offset);
    return exit_of_row(arch, &row);
}

static struct usp_exit frameless_exit(const struct usp_arch *arch)
{
    return (struct usp_exit){
        .pc = usp_has_link_register(arch) ? usp_place_at(arch->link_register, 0, false)
                                          : usp_place_at(arch->sp, 0, true),
        .sp = usp_place_at(arch->sp, usp_pushed_by_call(arch), false),
        .fp = usp_place_at(arch->fp, 0, false),
    };
}

/* An adapter and the interpreter's entry both move SP, so the frame keeps the caller's own. */
static struct usp_exit interpreted_exit(const struct usp_arch *arch)
{
    struct usp_exit exit = exit_below(arch, arch->fp, 2 * USP_JVM_WORD);
    exit.sp = usp_place_at(arch->fp, USP_JVM_SENDER_SP_SLOT * USP_JVM_WORD, true);
    exit.method = usp_place_at(arch->fp, USP_JVM_METHOD_SLOT * USP_JVM_WORD, true);
    return exit;
}

struct body {
    const struct usp_jvm *jvm;
    const struct usp_blob *blob;
    struct usp_range undescribed; /* the stretch that the search is in, which a point ends */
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
 * The JVM itself may walk the stack where it describes a call, so the frame has its declared size
 * there. C1 also describes each instruction that may trap.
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

struct usp_exit usp_exit_ahead(const struct usp_jvm *jvm, struct usp_blob *blob, uint64_t pc,
                               uint64_t *first_point)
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
    return is_found ? exit_of_row(arch, &row) : (struct usp_exit){0};
}

struct usp_exit usp_exit_by(enum usp_way way, const struct usp_jvm *jvm, struct usp_blob *blob,
                            uint64_t pc)
{
    const struct usp_arch *arch = jvm->arch;
    switch (way) {
    case USP_WAY_DECLARED:
    case USP_WAY_DECLARED_AND_PUSH:
        if (!blob->frame_size)
            break;
        return exit_below(arch, arch->sp,
                          blob->frame_size +
                              (way == USP_WAY_DECLARED ? 0 : usp_pushed_by_call(arch)));
    case USP_WAY_FRAMELESS:
        return frameless_exit(arch);
    case USP_WAY_THROWING:
        return (struct usp_exit){.pc = usp_place_at(jvm->layout.throwing_pc_register, 0, false),
                                 .sp = usp_place_at(arch->sp, 0, false),
                                 .fp = usp_place_at(arch->fp, 0, false)};
    case USP_WAY_FRAME_RECORD:
        return exit_below(arch, arch->fp, 2 * USP_JVM_WORD);
    case USP_WAY_INTERPRETED:
        return interpreted_exit(arch);
    case USP_WAY_AHEAD:
        return usp_exit_ahead(jvm, blob, pc, &(uint64_t){0});
    case USP_WAY_TRACED:
    case USP_WAY_TRACED_SLOTS:
        return usp_trace_exit(jvm, blob, pc, way == USP_WAY_TRACED_SLOTS);
    case USP_WAY_NONE:
        break;
    }
    return (struct usp_exit){0};
}
