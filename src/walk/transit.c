#include "walk/transit.h"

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

bool usp_row_forgets_context_pc(const struct usp_arch *arch, const struct usp_row *row)
{
    const struct usp_register_rule *rules = row->rules.registers;
    return arch == &usp_arch_i386 && usp_cfa_is_from(&row->rules.cfa, arch->result_register) &&
           rules[arch->fp].where == USP_AT_CFA && rules[arch->fp].offset >= 0 &&
           rules[row->ra].where == USP_AT_CFA && rules[row->ra].offset < 0;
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
        !(usp_instruction_may_write(snapshot->arch, &next) & USP_BIT(snapshot->arch->sp)))
        next = usp_snapshot_instruction(snapshot, snapshot->registers.pc + next.length);
    return next.flow == USP_FLOW_RETURN;
}

/* See setup_return in Linux's arch/arm64/kernel/signal.c. */
void usp_undo_unfinished_signal_entry(struct usp_snapshot *snapshot)
{
    const struct usp_arch *arch = snapshot->arch;
    if (arch != &usp_arch_aarch64)
        return;
    const struct usp_registers *own = &snapshot->registers;
    uint64_t context = own->value[arch->sp] + (uint64_t)arch->signal_frames[0].context_offset;
    uint64_t unchanged = (arch->callee_saved & ~USP_BIT(arch->fp)) | USP_BIT(arch->link_register);
    if ((own->known & unchanged) != unchanged)
        return;
    struct usp_registers saved = *own;
    for (unsigned number = 0; number < arch->register_count; number++) {
        uint64_t value;
        if (!usp_memory_read(&snapshot->memory, context + arch->signal_context[number],
                             sizeof value, &value) ||
            ((unchanged & USP_BIT(number)) && value != own->value[number]))
            return;
        usp_register_set(&saved, number, value);
    }
    saved.pc = saved.value[arch->pc];
    /* getcontext fills in the same structure, but with the SP that the thread still has. */
    if (saved.value[arch->sp] == own->value[arch->sp] || !usp_space_find(snapshot->space, saved.pc))
        return;
    snapshot->registers = saved;
    snapshot->in_system_call = false;
}
