#include "walk/throw.h"

#include "walk/landing.h"

enum {
    LARGEST_FRAME = 8192
};

/* What follows the overwriting call is a debugger's hook, and the epilogue. */
enum usp_throw_stage usp_throw_stage(const struct usp_snapshot *snapshot, const struct usp_row *row,
                                     const struct usp_frame *frame)
{
    enum {
        LONGEST_EXIT = 64
    };
    const struct usp_arch *arch = snapshot->arch;
    if (!usp_row_may_land_throw(arch, row))
        return USP_THROW_NONE;
    uint64_t address = frame->address;
    bool may_call = true;
    uint64_t zeroed = 0;
    bool calls = frame->is_return_address;
    for (unsigned i = 0; i < LONGEST_EXIT; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        const struct usp_operation *first = &next.operations[0];
        /* On aarch64 a plain return shares the epilogue, and adds nothing to SP. */
        if (first->kind == USP_OP_ADD && (zeroed & USP_BIT(first->base)))
            break;
        zeroed &= ~usp_instruction_may_write(arch, &next);
        zeroed |= first->kind == USP_OP_CONSTANT && !first->offset ? USP_BIT(first->value) : 0;
        if (usp_instruction_switches_stack(arch, &next))
            return calls ? USP_THROW_OVERWRITING : USP_THROW_LEAVING;
        if (next.flow == USP_FLOW_RETURN || next.flow == USP_FLOW_STOP ||
            (next.flow == USP_FLOW_CALL && !may_call))
            break;
        calls |= next.flow == USP_FLOW_CALL;
        may_call &= next.flow == USP_FLOW_NEXT;
        bool is_taken =
            next.flow == USP_FLOW_JUMP || (next.flow == USP_FLOW_BRANCH && next.target > address);
        address = is_taken ? next.target : address + next.length;
    }
    return USP_THROW_NONE;
}

bool usp_row_of_catcher(const struct usp_snapshot *snapshot, const struct usp_registers *registers,
                        const struct usp_row *row, struct usp_row *found)
{
    enum {
        LONGEST_EPILOGUE = 32
    };
    const struct usp_arch *arch = snapshot->arch;
    uint64_t written = 0;
    uint64_t address = registers->pc;
    for (unsigned i = 0; i < LONGEST_EPILOGUE; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        const struct usp_operation *first = &next.operations[0];
        if (first->kind == USP_OP_ADD) {
            int64_t distance = (int64_t)registers->value[first->base];
            *found = *row;
            found->interrupts_caller = distance != 0;
            found->rules.registers[arch->sp] =
                (struct usp_register_rule){.where = USP_CFA_PLUS, .offset = (int32_t)distance};
            return (registers->known & ~written & USP_BIT(first->base)) &&
                   distance == (int32_t)distance;
        }
        if (first->kind == USP_OP_STORE ||
            (next.flow != USP_FLOW_NEXT && next.flow != USP_FLOW_JUMP))
            break;
        written |= usp_instruction_may_write(arch, &next);
        address = next.flow == USP_FLOW_JUMP ? next.target : address + next.length;
    }
    return false;
}

/*
 * Each struct _Unwind_Context (unwind-dw2.c in libgcc) has a CFA and then a return address. One in
 * the frame is the thrower's. Another is the catcher's, which has the same CFA only if it is the
 * direct caller; the frame's own slot is then intact, and tells them apart.
 */
bool usp_row_of_thrower(const struct usp_snapshot *snapshot, const struct usp_registers *registers,
                        const struct usp_row *row, struct usp_row *found)
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_memory *memory = &snapshot->memory;
    const struct usp_cfa_rule *rule = &row->rules.cfa;
    if (rule->kind != USP_CFA_REGISTER || !usp_register_known(registers, rule->number))
        return false;
    unsigned size = arch->word_size;
    uint64_t sp = registers->value[arch->sp];
    uint64_t cfa = registers->value[rule->number] + (uint64_t)rule->offset;
    uint64_t own_slot = cfa + (uint64_t)(int64_t)row->rules.registers[row->ra].offset;
    uint64_t own;
    if (cfa - sp > LARGEST_FRAME || !usp_memory_read(memory, own_slot, size, &own))
        return false;
    uint64_t chosen = 0;
    for (uint64_t slot = sp + size; slot < cfa; slot += size) {
        uint64_t word;
        uint64_t callee;
        if (usp_memory_read(memory, slot - size, size, &word) && word == cfa &&
            usp_memory_read(memory, slot, size, &word) && (!chosen || word == own) &&
            usp_landing_at(snapshot, word & usp_snapshot_address_mask(snapshot), &callee) ==
                USP_LANDING_AFTER_CALL)
            chosen = slot;
    }
    *found = *row;
    found->via = USP_VIA_STACK_SEARCH;
    usp_row_lose(found, arch->callee_saved);
    found->rules.registers[row->ra] = usp_saved_at((int32_t)(chosen - cfa));
    return chosen;
}

bool usp_throw_has_unwound_frame(const struct usp_snapshot *snapshot,
                                 const struct usp_registers *registers, const struct usp_row *row)
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_register_rule *rule = &row->rules.registers[arch->sp];
    const struct usp_cfa_rule *base = &row->rules.cfa;
    if (row->via != USP_VIA_CODE_ANALYSIS || rule->where != USP_AT_CFA ||
        base->kind != USP_CFA_REGISTER || !usp_register_known(registers, base->number))
        return false;
    uint64_t cfa = registers->value[base->number] + (uint64_t)base->offset;
    uint64_t saved;
    return usp_memory_read(&snapshot->memory, cfa + (uint64_t)(int64_t)rule->offset,
                           arch->word_size, &saved) &&
           saved != cfa;
}
