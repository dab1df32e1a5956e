#include "walk/transit.h"

/* What follows the overwriting call is a debugger's hook, and the epilogue. */
bool usp_is_landing_throw(const struct usp_snapshot *snapshot, const struct usp_row *row,
                          uint64_t address)
{
    enum {
        LONGEST_EXIT = 64
    };
    const struct usp_arch *arch = snapshot->arch;
    if (!usp_row_may_land_throw(arch, row))
        return false;
    bool may_call = true;
    for (unsigned i = 0; i < LONGEST_EXIT; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (usp_instruction_switches_stack(arch, &next))
            return true;
        if (next.flow == USP_FLOW_RETURN || next.flow == USP_FLOW_STOP ||
            (next.flow == USP_FLOW_CALL && !may_call))
            return false;
        may_call &= next.flow == USP_FLOW_NEXT;
        bool is_taken =
            next.flow == USP_FLOW_JUMP || (next.flow == USP_FLOW_BRANCH && next.target > address);
        address = is_taken ? next.target : address + next.length;
    }
    return false;
}

bool usp_is_newborn_thread(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot)
{
    enum {
        LONGEST_TEST = 6
    };
    const struct usp_registers *registers = &snapshot->registers;
    unsigned result = snapshot->arch->result_register;
    if (!usp_register_known(registers, result) || registers->value[result] != 0)
        return false;
    uint64_t address = registers->pc;
    for (unsigned i = 0; i < LONGEST_TEST; i++) {
        const struct usp_cached_rule *here = usp_rule_cache_rule(cache, snapshot->space, address);
        if (!here || here->rule.ra == USP_RULE_RA_UNDEFINED)
            return here;
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow != USP_FLOW_NEXT && next.flow != USP_FLOW_BRANCH)
            return false;
        address = next.taken_if_equal ? next.target : address + next.length;
    }
    return false;
}
