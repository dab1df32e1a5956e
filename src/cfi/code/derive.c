#include "cfi/code/derive.h"

#include "base/cursor.h"
#include "base/search.h"
#include "cfi/code/flow.h"

enum {
    NOT_YET,
    NO_SHAPE,
    FIRST_SHAPE
};

struct writer {
    struct usp_derivation *derivation;
    struct usp_region *region;
    struct usp_intern_set shape_set;
    uint32_t *shape_of_state; /* NOT_YET, NO_SHAPE, or FIRST_SHAPE + an index */
};

static uint32_t add_shape(struct writer *writer, const struct usp_row *row)
{
    /* Through cleared memory, since the padding is compared too. */
    struct usp_row shape;
    memset(&shape, 0, sizeof shape);
    shape.ra = row->ra;
    shape.via = row->via;
    shape.signal_frame = row->signal_frame;
    shape.rules = row->rules;
    uint32_t index =
        USP_TRY_INTERN(&writer->shape_set, writer->derivation->shapes, shape, sizeof shape);
    return index == USP_NOT_INTERNED ? NO_SHAPE : FIRST_SHAPE + index;
}

static uint32_t shape_for(struct writer *writer, uint32_t state)
{
    struct usp_row row;
    if (writer->shape_of_state[state] == NOT_YET)
        writer->shape_of_state[state] =
            usp_frame_state_row(writer->region->arch, &writer->region->states[state],
                                &writer->derivation->expressions, &row)
                ? add_shape(writer, &row)
                : NO_SHAPE;
    return writer->shape_of_state[state];
}

static void add_row(struct writer *writer, uint64_t offset, size_t size, uint32_t shape)
{
    struct usp_derived_row **rows = &writer->derivation->rows;
    uint64_t start = writer->region->address + usp_without_mode(writer->region->arch, offset);
    struct usp_derived_row *last = arrlenu(*rows) ? &arrlast(*rows) : NULL;
    if (last && last->addresses.end > start) /* a jump into the middle of an instruction */
        last->addresses.end = start;
    if (shape == NO_SHAPE)
        return;
    uint8_t mode_bit = offset & writer->region->arch->mode_bit;
    if (last && last->addresses.end == start && last->shape == shape - FIRST_SHAPE &&
        last->mode_bit == mode_bit)
        last->addresses.end = start + size;
    else
        USP_TRY_PUT(*rows, ((struct usp_derived_row){
                               {start, start + size}, shape - FIRST_SHAPE, mode_bit}));
}

static struct usp_trampoline trampoline_at(const struct usp_region *region,
                                           const struct usp_site *site, uint64_t offset)
{
    uint64_t start = usp_without_mode(region->arch, offset);
    if (!usp_may_start_trampoline(region->arch, &site->instruction))
        return (struct usp_trampoline){0};
    return usp_signal_trampoline(region->arch, usp_bytes_from(region->code, start),
                                 region->address + offset);
}

static void write_rows(struct writer *writer)
{
    struct usp_region *region = writer->region;
    for (uint64_t offset = 0; usp_region_holds(region, offset); offset++) {
        if (!region->site_numbers[offset])
            continue;
        const struct usp_site *site = usp_region_site(region, offset);
        if (region->marks[offset] & (USP_MARK_ENTRY | USP_MARK_LIKELY_ENTRY))
            USP_TRY_PUT(writer->derivation->function_starts,
                        region->address + usp_without_mode(region->arch, offset));
        struct usp_trampoline trampoline = trampoline_at(region, site, offset);
        if (trampoline.size) {
            struct usp_row row = usp_signal_row(region->arch, trampoline.context_offset);
            add_row(writer, offset, trampoline.size, add_shape(writer, &row));
            offset += trampoline.size - 1;
        } else if (site->state) {
            add_row(writer, offset, site->instruction.length, shape_for(writer, site->state));
        }
    }
}

void usp_derivation_init(struct usp_derivation *derivation, const struct usp_code *code)
{
    struct usp_region region;
    usp_region_init(&region, code->arch, code->address, code->bytes);
    for (size_t i = 0; i < code->entry_count; i++)
        if (usp_region_holds(&region, code->entries[i] - code->address))
            region.marks[code->entries[i] - code->address] |= USP_MARK_ENTRY;
    if (code->starts_function && usp_region_holds(&region, 0))
        region.marks[usp_region_with_mode(&region, 0)] |= USP_MARK_ENTRY;
    usp_flow_solve(&region, code->root ? code->root - code->address : UINT64_MAX);

    *derivation = (struct usp_derivation){0};
    struct writer writer = {.derivation = derivation, .region = &region};
    writer.shape_of_state = usp_try_zalloc(arrlenu(region.states), sizeof *writer.shape_of_state);
    if (writer.shape_of_state)
        write_rows(&writer);
    free(writer.shape_of_state);
    usp_intern_deinit(&writer.shape_set);
    usp_region_deinit(&region);
    if (usp_has_failed())
        usp_derivation_deinit(derivation);
}

void usp_derivation_deinit(struct usp_derivation *derivation)
{
    arrfree(derivation->rows);
    arrfree(derivation->shapes);
    arrfree(derivation->function_starts);
    arrfree(derivation->expressions);
}

size_t usp_derivation_memory(const struct usp_derivation *derivation)
{
    return USP_ARRAY_MEMORY(derivation->rows) + USP_ARRAY_MEMORY(derivation->shapes) +
           USP_ARRAY_MEMORY(derivation->function_starts) +
           USP_ARRAY_MEMORY(derivation->expressions);
}

bool usp_derivation_rows(const struct usp_derivation *derivation, struct usp_range addresses,
                         usp_row_visitor *visit, void *context)
{
    const struct usp_derived_row *rows = derivation->rows;
    size_t count = arrlenu(rows);
    size_t first = usp_count_up_to(rows, count, sizeof *rows, addresses.start);
    for (size_t i = first - (first > 0); i < count && rows[i].addresses.start < addresses.end;
         i++) {
        struct usp_row row = derivation->shapes[rows[i].shape];
        row.addresses = usp_range_within(rows[i].addresses, addresses);
        row.mode_bit = rows[i].mode_bit;
        row.expressions =
            (struct usp_bytes){derivation->expressions, arrlenu(derivation->expressions)};
        if (row.addresses.start < row.addresses.end && !visit(context, &row))
            return false;
    }
    return true;
}
