/*
 * The CPU pushes an entry at each call and pops one at each return. A throw or a longjmp therefore
 * leaves stale entries, and so does a call that only reads the PC. A signal's handler pops one that
 * it never pushed. So each entry must be shown to lead to the frame above it.
 */
#include "walk/branch_chain.h"

#include "base/cursor.h"
#include "walk/precise.h"

static bool is_root(struct usp_call_graph *graph, const struct usp_space *space,
                    const struct usp_frame *frame)
{
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(&graph->rules, space, usp_frame_instruction(frame));
    return here && !here->obstacle && here->rule.ra == USP_RULE_RA_UNDEFINED;
}

/* An entry that only may lead to the frame is stale if it was made from that frame's function. */
static bool is_made_by(const struct usp_snapshot *snapshot, struct usp_cursor entries,
                       uint64_t address)
{
    struct usp_range function = usp_function_around(snapshot->space, address);
    while (usp_cursor_left(&entries)) {
        struct usp_branch branch;
        usp_read_into(&entries, sizeof branch, &branch);
        if (usp_range_holds(function, branch.from))
            return true;
    }
    return false;
}

/* The stale entries of a recursion lead to each other as well as the live ones do. */
static bool recurs(const struct usp_space *space, const struct usp_stack *stack, uint64_t call)
{
    struct usp_range function = usp_function_around(space, call);
    for (size_t i = 0; i < stack->count; i++)
        if (usp_range_holds(function, usp_frame_instruction(&stack->frames[i])))
            return true;
    return false;
}

static enum usp_end add_callers(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                                struct usp_cursor entries, struct usp_stack *stack)
{
    bool has_skipped = false;
    bool is_proved = true;
    while (usp_cursor_left(&entries)) {
        struct usp_cursor rest = entries;
        struct usp_branch branch;
        usp_read_into(&entries, sizeof branch, &branch);
        const struct usp_frame *callee = &stack->frames[stack->count - 1];
        if (is_root(graph, snapshot->space, callee))
            break;
        if (branch.from >> 63) /* the kernel's calls, which its own chain has */
            continue;
        const struct usp_mapping *mapping = usp_space_find(snapshot->space, branch.from);
        if (!mapping)
            break;
        struct usp_instruction call = usp_snapshot_instruction(snapshot, branch.from);
        if (branch.to == branch.from + call.length)
            continue;
        enum usp_reach reach =
            usp_call_graph_reach(graph, snapshot, branch.to, usp_frame_instruction(callee));
        if (reach == USP_REACH_NEVER ||
            (reach == USP_REACH_MAYBE &&
             (has_skipped || is_made_by(snapshot, rest, usp_frame_instruction(callee))))) {
            has_skipped = true;
            continue;
        }
        is_proved &= !has_skipped && reach == USP_REACH_SURELY &&
                     !recurs(snapshot->space, stack, branch.from);
        has_skipped = false;
        /* Where the code cannot be read, the call's length is not known. */
        bool is_seen = call.flow == USP_FLOW_CALL;
        if ((!is_seen && mapping->module->object) ||
            !usp_stack_push(stack,
                            usp_frame_at(snapshot->arch, branch.from + (is_seen ? call.length : 0),
                                         USP_VIA_BRANCH_RECORD, is_seen)))
            break;
    }
    return is_proved && is_root(graph, snapshot->space, &stack->frames[stack->count - 1])
               ? USP_END_ROOT
               : USP_END_BRANCH_RECORDS;
}

void usp_walk_branches(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                       struct usp_bytes branches, uint64_t event, struct usp_stack *stack)
{
    graph->rules.arch = snapshot->arch;
    struct usp_cursor entries = usp_cursor_over(branches);
    size_t first = stack->count - 1;
    bool is_at_event = stack->frames[first].address == event;
    /* The event's own call has been pushed by now, or the entry of its function has been popped. */
    if (is_at_event && usp_u64_at(branches, offsetof(struct usp_branch, from)) == event)
        usp_skip(&entries, sizeof(struct usp_branch));
    if (is_at_event && usp_snapshot_instruction(snapshot, event).flow == USP_FLOW_RETURN) {
        stack->end = USP_END_EVENT_SKID;
        return;
    }
    stack->end = add_callers(graph, snapshot, entries, stack);
    if (event && !is_at_event)
        usp_rewind_stack(graph, snapshot, event, first, stack);
}
