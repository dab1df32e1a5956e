#include "walk/lost_slot.h"

#include "cfi/expression.h"
#include "walk/landing.h"

#include <string.h>

enum {
    LARGEST_FRAME = 8192
};

struct stand_in {
    uint64_t sp;
    uint64_t word;
};

static bool read_stand_in(void *context, uint64_t address, size_t size, void *out)
{
    const struct stand_in *stand_in = context;
    memcpy(out, &stand_in->word, size);
    return stand_in->sp - address <= USP_RED_ZONE;
}

bool usp_search_lost_slot(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                          const struct usp_registers *registers, const struct usp_row *row,
                          struct usp_row *found)
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_register_rule *ra = &row->rules.registers[row->ra];
    if (row->rules.cfa.kind != USP_CFA_EXPRESSION || ra->where != USP_AT_CFA ||
        frame->is_return_address)
        return false;
    struct stand_in stand_in = {.sp = registers->value[arch->sp]};
    struct usp_memory memory = snapshot->memory;
    memory.read = read_stand_in;
    memory.context = &stand_in;
    struct usp_expression_context context = {arch, registers, &memory, 0, NULL};
    struct usp_bytes expression = usp_row_expression(row, row->rules.cfa.expression);
    for (uint64_t slot = stand_in.sp;
         slot - stand_in.sp < LARGEST_FRAME &&
         usp_memory_read(&snapshot->memory, slot, arch->word_size, &stand_in.word);
         slot += arch->word_size) {
        uint64_t cfa;
        uint64_t return_address;
        uint64_t callee;
        if (stand_in.word - slot >= LARGEST_FRAME ||
            usp_expression_evaluate(&context, expression, &cfa) != USP_EVALUATED ||
            !usp_memory_read(&snapshot->memory, cfa + (uint64_t)(int64_t)ra->offset,
                             arch->word_size, &return_address) ||
            usp_landing_at(snapshot, return_address, &callee) != USP_LANDING_AFTER_CALL ||
            (callee && !usp_call_may_lead_to(snapshot, callee, frame->address)))
            continue;
        *found = *row;
        found->via = USP_VIA_STACK_SEARCH;
        found->rules.cfa = usp_cfa_from(arch->sp, (int64_t)(cfa - stand_in.sp));
        return true;
    }
    return false;
}

bool usp_search_moved_slot(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                           const struct usp_registers *registers, const struct usp_row *row,
                           struct usp_row *found)
{
    enum {
        MOST_PUSHES = 8
    };
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    int word = arch->word_size;
    if (usp_has_link_register(arch) || frame->is_return_address ||
        !usp_cfa_is_from(cfa, arch->sp) || cfa->offset > MOST_PUSHES * word)
        return false;
    for (int size = word; size <= MOST_PUSHES * word; size += word) {
        uint64_t address;
        uint64_t callee;
        if (!usp_memory_read(&snapshot->memory,
                             registers->value[arch->sp] + (uint64_t)(size - word), (size_t)word,
                             &address) ||
            usp_landing_at(snapshot, address, &callee) != USP_LANDING_AFTER_CALL)
            continue;
        *found = *row;
        found->via = USP_VIA_STACK_SEARCH;
        found->rules.cfa.offset = size;
        return callee && usp_call_may_lead_to(snapshot, callee, frame->address);
    }
    return false;
}
