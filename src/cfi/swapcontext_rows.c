#include "cfi/swapcontext_rows.h"

#include "arch/instruction.h"
#include "object/symbols.h"

#include <elf.h>
#include <string.h>

enum {
    LARGEST_SWAPCONTEXT = 1024
};

static uint64_t after_load_of_sp(const struct usp_object *object, struct usp_range rest)
{
    while (rest.start < rest.end && rest.end - rest.start <= LARGEST_SWAPCONTEXT) {
        struct usp_instruction next;
        object->arch->decode(usp_object_code_at(object, rest.start), rest.start, &next);
        rest.start += next.length;
        if (next.operations[0].kind == USP_OP_LOAD && next.operations[0].value == object->arch->sp)
            return rest.start;
    }
    return 0;
}

struct usp_swapcontext usp_find_swapcontext(const struct usp_object *object)
{
    static const char name[] = "swapcontext";
    struct usp_swapcontext found = {0};
    uint64_t library;
    if (usp_has_link_register(object->arch))
        return found;
    if (usp_object_defines(object, name, 0))
        found.tail = after_load_of_sp(object, usp_object_symbol_extent(object, name));
    else
        found.may_be_unnamed = !usp_object_dynamic(object, DT_NEEDED, &library);
    return found;
}

uint64_t usp_swapcontext_tail(const struct usp_object *object, struct usp_swapcontext found,
                              struct usp_range function)
{
    /* Loads of SP from a ucontext_t. To decode every function would take too long. */
    static const struct {
        const struct usp_arch *arch;
        size_t size;
        uint8_t bytes[7];
    } loads[] = {
        {&usp_arch_x86_64, 7, {0x48, 0x8b, 0xa2, 0xa0}}, /* mov 0xa0(%rdx), %rsp */
        {&usp_arch_x86_64, 7, {0x48, 0x8b, 0xa7, 0xa0}}, /* mov 0xa0(%rdi), %rsp */
        {&usp_arch_i386, 3, {0x8b, 0x60, 0x30}},         /* mov 0x30(%eax), %esp */
    };
    uint64_t size = function.end - function.start;
    if (!found.may_be_unnamed || size > LARGEST_SWAPCONTEXT)
        return usp_range_holds(function, found.tail) ? found.tail : 0;
    struct usp_bytes code = usp_object_fetch_at(object, function.start, size);
    for (size_t i = 0; code.size && i < USP_COUNT(loads); i++)
        if (loads[i].arch == object->arch &&
            memmem(code.data, code.size, loads[i].bytes, loads[i].size))
            return after_load_of_sp(object, function);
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
