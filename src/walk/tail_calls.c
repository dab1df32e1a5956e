#include "walk/tail_calls.h"

#include "walk/landing.h"

enum {
    MOST_FUNCTIONS = 16,
    MOST_INSTRUCTIONS = 8192
};

/* The functions that can run in the callee's frame, or in its place. */
struct reach {
    const struct usp_snapshot *snapshot;
    uint64_t wanted;
    struct usp_range functions[MOST_FUNCTIONS]; /* each start has the mode bit */
    size_t count;
    unsigned steps;
};

/* This and the next return false if the wanted address may be within reach. */
static bool add(struct reach *reach, uint64_t target)
{
    const struct usp_arch *arch = reach->snapshot->arch;
    for (size_t i = 0; i < reach->count; i++)
        if (usp_range_holds(reach->functions[i], target))
            return true;
    struct usp_range function =
        usp_function_around(reach->snapshot->space, usp_without_mode(arch, target));
    if (!function.end || usp_range_holds(function, reach->wanted) || reach->count == MOST_FUNCTIONS)
        return false;
    function.start |= target & arch->mode_bit;
    reach->functions[reach->count++] = function;
    return true;
}

static bool add_exits(struct reach *reach, struct usp_range function)
{
    const struct usp_arch *arch = reach->snapshot->arch;
    struct usp_instruction last = {0};
    uint64_t address = function.start;
    while (address < function.end) {
        struct usp_instruction next = usp_snapshot_instruction(reach->snapshot, address);
        bool jumps = next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH;
        /* A retpoline jumps by returning to what it has just stored. */
        bool is_redirected = next.flow == USP_FLOW_RETURN &&
                             last.operations[0].kind == USP_OP_STORE &&
                             last.operations[0].base == arch->sp;
        if (++reach->steps > MOST_INSTRUCTIONS || is_redirected ||
            (jumps && !(next.target && add(reach, next.target))))
            return false;
        address += next.length;
        last = next.is_padding ? last : next;
    }
    bool falls_through = last.flow == USP_FLOW_NEXT || last.flow == USP_FLOW_BRANCH;
    return !falls_through || add(reach, address);
}

bool usp_call_never_leads_to(const struct usp_snapshot *snapshot, uint64_t callee, uint64_t address)
{
    struct reach reach = {.snapshot = snapshot, .wanted = address};
    bool is_closed = add(&reach, callee);
    for (size_t i = 0; is_closed && i < reach.count; i++)
        is_closed = add_exits(&reach, reach.functions[i]);
    return is_closed;
}
