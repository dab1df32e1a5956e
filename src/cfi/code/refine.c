#include "cfi/code/refine.h"

#include "arch/instruction.h"
#include "base/cursor.h"
#include "cfi/code/derive.h"

enum {
    LARGEST_FUNCTION = 1 << 20
};

struct refiner {
    const struct usp_object *object;
    struct usp_row body; /* its addresses are those that have no row yet */
    usp_row_visitor *visit;
    void *context;
};

static bool makes_call(const struct usp_object *object, struct usp_range addresses)
{
    struct usp_instruction instruction;
    for (uint64_t at = addresses.start; at < addresses.end; at += instruction.length) {
        object->arch->decode(usp_object_code_at(object, at), at, &instruction);
        if (instruction.flow == USP_FLOW_CALL)
            return true;
    }
    return false;
}

/* It would not outlive the analysis, and only a frame with a frame pointer needs one. */
static bool has_expression(const struct usp_arch *arch, const struct usp_row *row)
{
    for (unsigned i = 0; i < arch->register_count; i++)
        if (row->rules.registers[i].where >= USP_AT_EXPRESSION)
            return true;
    return row->rules.cfa.kind == USP_CFA_EXPRESSION;
}

static bool is_body(const struct refiner *refiner, const struct usp_row *derived)
{
    const struct usp_frame_rules *a = &refiner->body.rules;
    const struct usp_frame_rules *b = &derived->rules;
    bool is_same = b->cfa.kind == a->cfa.kind && b->cfa.number == a->cfa.number &&
                   b->cfa.offset == a->cfa.offset;
    for (unsigned i = 0; is_same && i < refiner->object->arch->register_count; i++)
        is_same = a->registers[i].where == b->registers[i].where &&
                  a->registers[i].offset == b->registers[i].offset;
    return is_same || has_expression(refiner->object->arch, derived) ||
           makes_call(refiner->object, derived->addresses);
}

static bool visit_body_up_to(struct refiner *refiner, uint64_t end)
{
    struct usp_row row = refiner->body;
    row.addresses.end = end;
    return row.addresses.start >= end || refiner->visit(refiner->context, &row);
}

static bool visit_derived(void *context, const struct usp_row *derived)
{
    struct refiner *refiner = context;
    if (is_body(refiner, derived))
        return true;
    struct usp_row row = *derived;
    row.expressions = (struct usp_bytes){0};
    bool goes_on =
        visit_body_up_to(refiner, row.addresses.start) && refiner->visit(refiner->context, &row);
    refiner->body.addresses.start = derived->addresses.end;
    return goes_on;
}

void usp_refine_rows(const struct usp_object *object, const struct usp_row *body,
                     usp_row_visitor *visit, void *context)
{
    struct refiner refiner = {object, *body, visit, context};
    struct usp_range addresses = body->addresses;
    uint64_t size = USP_MIN(addresses.end - addresses.start, LARGEST_FUNCTION);
    struct usp_code code = {
        .arch = object->arch,
        .address = addresses.start,
        .bytes = usp_object_fetch(object,
                                  usp_slice(usp_object_bytes_at(object, addresses.start), 0, size)),
        .starts_function = true};
    struct usp_derivation derivation;
    usp_derivation_init(&derivation, &code);
    if (usp_derivation_rows(&derivation, addresses, visit_derived, &refiner))
        visit_body_up_to(&refiner, addresses.end);
    usp_derivation_deinit(&derivation);
}
