#include "walk/transit.h"

#include "walk/landing.h"

enum {
    LARGEST_FRAME = 8192
};

static uint64_t written_by(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    uint64_t written = usp_instruction_clobbers(arch, instruction);
    for (size_t i = 0; i < USP_MOST_OPERATIONS && instruction->operations[i].kind; i++)
        if (instruction->operations[i].kind != USP_OP_STORE &&
            instruction->operations[i].value < USP_MAX_REGISTERS)
            written |= USP_BIT(instruction->operations[i].value);
    return written;
}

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
        zeroed &= ~written_by(arch, &next);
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
        written |= written_by(arch, &next);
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

bool usp_is_entering_context(const struct usp_snapshot *snapshot, const struct usp_row *row)
{
    enum {
        LONGEST_EXIT = 32
    };
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    if (usp_has_link_register(arch) || !usp_cfa_is_from(cfa, arch->sp) ||
        cfa->offset != usp_pushed_by_call(arch))
        return false;
    int64_t growth = 0;
    uint64_t address = snapshot->registers.pc;
    for (unsigned i = 0; i < LONGEST_EXIT; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow != USP_FLOW_NEXT || (next.clobbered & USP_BIT(arch->sp)))
            return next.flow == USP_FLOW_RETURN && growth == arch->word_size;
        for (size_t step = 0; step < USP_MOST_OPERATIONS; step++) {
            const struct usp_operation *move = &next.operations[step];
            if (move->value != arch->sp || (move->kind != USP_OP_SET && move->kind != USP_OP_LOAD))
                continue;
            if (move->kind == USP_OP_LOAD || move->base != arch->sp)
                return false;
            growth -= move->offset;
        }
        address += next.length;
    }
    return false;
}

/* glibc's CFI for aarch64 has two kinds of such rows. */
bool usp_mend_misplaced_cfa(const struct usp_arch *arch, struct usp_row *row)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    /* longjmp and setcontext measure from the buffer that they load, and say nothing of SP. */
    if (cfa->kind != USP_CFA_REGISTER || (cfa->number != arch->sp && cfa->number != arch->fp))
        return false;
    /* The lazy binder leaves out what the PLT has pushed for it. */
    row->rules.registers[arch->sp] =
        (struct usp_register_rule){.where = USP_CFA_PLUS, .offset = arch->call_alignment};
    return true;
}

bool usp_ends_thread(const struct usp_snapshot *snapshot, uint64_t address)
{
    enum {
        LONGEST_EXIT = 4
    };
    const struct usp_arch *arch = snapshot->arch;
    bool has_number = false;
    for (unsigned i = 0; i < LONGEST_EXIT; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        const struct usp_operation *load = &next.operations[0];
        if (next.flow != USP_FLOW_NEXT)
            return has_number && next.flow == USP_FLOW_SYSTEM_CALL;
        has_number |= load->kind == USP_OP_CONSTANT && load->value == arch->system_call_register &&
                      load->offset == arch->exit_number;
        address += next.length;
    }
    return false;
}

bool usp_is_newborn_thread(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot)
{
    enum {
        LONGEST_TEST = 6
    };
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_registers *registers = &snapshot->registers;
    if (!usp_register_known(registers, arch->result_register) ||
        registers->value[arch->result_register] != 0)
        return false;
    struct usp_frame frame = usp_frame_at(arch, registers->pc, USP_VIA_REGISTERS, false);
    uint64_t address = usp_frame_code(snapshot, &frame, registers);
    for (unsigned i = 0; i < LONGEST_TEST; i++) {
        const struct usp_cached_rule *here =
            usp_rule_cache_rule(cache, snapshot->space, usp_without_mode(arch, address));
        if (!here || here->rule.ra == USP_RULE_RA_UNDEFINED)
            return here;
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow != USP_FLOW_NEXT && next.flow != USP_FLOW_BRANCH)
            return next.flow == USP_FLOW_CALL && !next.target &&
                   usp_ends_thread(snapshot, address + next.length);
        address = next.taken_if_equal ? next.target : address + next.length;
    }
    return false;
}

bool usp_is_about_to_return(const struct usp_snapshot *snapshot)
{
    struct usp_instruction next = usp_snapshot_instruction(snapshot, snapshot->registers.pc);
    if (next.flow == USP_FLOW_NEXT &&
        !(written_by(snapshot->arch, &next) & USP_BIT(snapshot->arch->sp)))
        next = usp_snapshot_instruction(snapshot, snapshot->registers.pc + next.length);
    return next.flow == USP_FLOW_RETURN;
}
