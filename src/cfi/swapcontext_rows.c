#include "cfi/swapcontext_rows.h"

#include "arch/instruction.h"
#include "object/symbols.h"

enum {
    LARGEST_SWAPCONTEXT = 1024
};

uint64_t usp_swapcontext_tail(const struct usp_object *object)
{
    static const char name[] = "swapcontext";
    const struct usp_arch *arch = object->arch;
    if (usp_has_link_register(arch) || !usp_object_defines(object, name, 0))
        return 0;
    struct usp_range rest = usp_object_symbol_extent(object, name);
    while (rest.start < rest.end && rest.end - rest.start <= LARGEST_SWAPCONTEXT) {
        struct usp_instruction next;
        arch->decode(usp_object_code_at(object, rest.start), rest.start, &next);
        rest.start += next.length;
        if (next.operations[0].kind == USP_OP_LOAD && next.operations[0].value == arch->sp)
            return rest.start;
    }
    return 0;
}

bool usp_split_swapcontext_row(void *context, const struct usp_row *row)
{
    const struct usp_swapcontext_splitter *splitter = context;
    struct usp_row part = *row;
    part.addresses.end = USP_MIN(row->addresses.end, splitter->tail_start);
    if (part.addresses.start < part.addresses.end && !splitter->visit(splitter->context, &part))
        return false;
    part.addresses.start = USP_MAX(row->addresses.start, splitter->tail_start);
    part.addresses.end = row->addresses.end;
    /* This says what goes without saying, but no compact rule can say it. */
    if (!part.rules.registers[splitter->arch->sp].where)
        part.rules.registers[splitter->arch->sp].where = USP_CFA_PLUS;
    return part.addresses.start >= part.addresses.end || splitter->visit(splitter->context, &part);
}
