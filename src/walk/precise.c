#include "walk/precise.h"

#include "base/failure.h"

#include <string.h>

enum {
    MOST_SEARCHED_BYTES = 16 << 10, /* docs/limits.md states it */
    CHECKED_LINKS = 4,
    MOST_LATER_CALLS = 4,
    FEWEST_LATE = 8,
    EVENTS_FOR_EACH_LATE = 20,
    MOST_COUNTED_EVENTS = 4096,
};

struct walk {
    struct usp_walker *walker;
    struct usp_call_graph *graph;
    struct usp_hardware_cache *cache;
    const struct usp_snapshot *snapshot; /* its PC is the event's address */
    struct usp_instruction instruction;
    struct usp_stack *stack;
    size_t first;
};

static struct usp_frame event_frame(const struct usp_snapshot *snapshot, uint64_t event)
{
    return usp_frame_at(snapshot->arch, event, USP_VIA_REGISTERS, false);
}

/* Drops the frames before `index`, and puts the event in the place of the one there. */
static void start_at(const struct usp_snapshot *snapshot, uint64_t event, size_t first,
                     size_t index, struct usp_stack *stack)
{
    memmove(&stack->frames[first], &stack->frames[index],
            (stack->count - index) * sizeof *stack->frames);
    stack->count -= index - first;
    stack->frames[first] = event_frame(snapshot, event);
}

/* The first frame is where the event's function has returned to. */
static void put_before(const struct usp_snapshot *snapshot, uint64_t event, enum usp_via via,
                       size_t first, struct usp_stack *stack)
{
    if (stack->count == USP_MAX_FRAMES) {
        stack->count--;
        stack->end = USP_END_DEPTH_LIMIT;
    }
    struct usp_frame *frames = &stack->frames[first];
    memmove(frames + 1, frames, (stack->count++ - first) * sizeof *frames);
    frames[0] = event_frame(snapshot, event);
    frames[1] = usp_frame_at(snapshot->arch, frames[1].address, via, true);
}

void usp_rewind_stack(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                      uint64_t event, size_t first, struct usp_stack *stack)
{
    struct usp_instruction instruction = usp_snapshot_instruction(snapshot, event);
    uint64_t pc = stack->frames[first].address;
    uint64_t next = event + instruction.length;
    size_t last = USP_MIN(stack->count, first + 1 + MOST_LATER_CALLS);
    bool is_unseen = instruction.flow == USP_FLOW_STOP;
    if (instruction.flow == USP_FLOW_RETURN && usp_function_around(snapshot->space, pc).start == pc)
        instruction.flow = USP_FLOW_JUMP;
    if (instruction.flow == USP_FLOW_RETURN ||
        (is_unseen &&
         usp_space_find(snapshot->space, pc) != usp_space_find(snapshot->space, event))) {
        if (usp_rule_cache_landing(&graph->rules, snapshot, pc, false) == USP_LANDING_AFTER_CALL &&
            usp_call_graph_reach(graph, snapshot, usp_target_before(snapshot, pc), event))
            put_before(snapshot, event, USP_VIA_CFI, first, stack);
        return;
    }
    for (size_t i = first + 1; instruction.flow == USP_FLOW_CALL && i < last; i++)
        if (stack->frames[i].address == next)
            return start_at(snapshot, event, first, i, stack);
    struct usp_range function = usp_function_around(snapshot->space, event);
    bool is_next = instruction.flow != USP_FLOW_CALL && (pc == next || pc == instruction.target);
    is_next |= is_unseen && pc - event <= USP_LONGEST_INSTRUCTION;
    if (is_next || usp_range_holds(function, pc))
        return start_at(snapshot, event, first, first, stack);
    /* After a jump through a pointer, any function may be running in the same frame. */
    if (instruction.flow == USP_FLOW_JUMP && usp_function_around(snapshot->space, pc).start == pc &&
        usp_call_graph_link(graph, snapshot, stack, first) != USP_REACH_NEVER &&
        first + 1 < stack->count &&
        usp_call_graph_reach(graph, snapshot,
                             usp_target_before(snapshot, stack->frames[first + 1].address), event))
        return start_at(snapshot, event, first, first, stack);
    for (size_t i = first + 1; i < last; i++)
        if (usp_range_holds(function, usp_frame_instruction(&stack->frames[i])))
            return start_at(snapshot, event, first, i, stack);
}

static void walk_from(const struct walk *walk, uint64_t pc, uint64_t sp, bool knows_others)
{
    struct usp_snapshot moved = *walk->snapshot;
    moved.registers.known = knows_others ? moved.registers.known : 0;
    moved.registers.pc = pc;
    usp_register_set(&moved.registers, moved.arch->pc, pc);
    usp_register_set(&moved.registers, moved.arch->sp, sp);
    walk->stack->count = walk->first;
    usp_walk(walk->walker, &moved, walk->stack);
}

static uint64_t sp_of(const struct walk *walk)
{
    return walk->snapshot->registers.value[walk->snapshot->arch->sp];
}

static void give_up(const struct walk *walk, enum usp_end end)
{
    walk->stack->count = walk->first;
    usp_stack_push(walk->stack, event_frame(walk->snapshot, walk->snapshot->registers.pc));
    walk->stack->end = end;
}

/* Dead parts of a stack hold frames too, but those lead to a call of some other function. */
static bool is_sound(const struct walk *walk)
{
    const struct usp_stack *stack = walk->stack;
    if (stack->met_wrong_rule ||
        (!usp_end_reaches_root(stack->end) && stack->end != USP_END_STACK_COPY_SHORT))
        return false;
    for (size_t i = walk->first; i < USP_MIN(stack->count, walk->first + CHECKED_LINKS); i++)
        if (usp_call_graph_link(walk->graph, walk->snapshot, stack, i) == USP_REACH_NEVER)
            return false;
    return true;
}

static uint64_t end_of_search(const struct walk *walk)
{
    return sp_of(walk) + USP_MIN(walk->snapshot->memory.stack.size, MOST_SEARCHED_BYTES);
}

static bool walk_after_return(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    for (uint64_t slot = sp_of(walk); slot < end_of_search(walk);
         slot += snapshot->arch->word_size) {
        uint64_t return_address;
        unsigned count =
            usp_find_lost_return(walk->graph, &walk->cache->sites, snapshot, slot, &return_address);
        if (count > 1)
            return false;
        if (!count)
            continue;
        walk_from(walk, return_address, sp_of(walk), true);
        put_before(snapshot, snapshot->registers.pc, USP_VIA_STACK_SEARCH, walk->first,
                   walk->stack);
        if (is_sound(walk))
            return true;
    }
    return false;
}

/* A function that may end in a jump to the event's may also have called it, a moment ago. */
static bool calls_directly(const struct walk *walk, uint64_t return_address)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    uint64_t start = usp_function_around(snapshot->space, snapshot->registers.pc).start;
    usp_target target = usp_target_before(snapshot, return_address);
    return start && (target == snapshot->registers.pc ||
                     usp_call_graph_enters(walk->graph, snapshot, target, start));
}

/*
 * The thread may by now be in some callee. The innermost return address that lies in the event's
 * function, or that follows a call of it, then shows its frame.
 */
static bool walk_from_later(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    uint64_t event = snapshot->registers.pc;
    unsigned word_size = snapshot->arch->word_size;
    struct usp_range function = usp_function_around(snapshot->space, event);
    uint64_t word;
    for (uint64_t slot = sp_of(walk);
         slot < end_of_search(walk) && usp_memory_read(&snapshot->memory, slot, word_size, &word);
         slot += word_size) {
        if (!usp_space_find(snapshot->space, word - 1) ||
            usp_rule_cache_landing(&walk->graph->rules, snapshot, word, false) !=
                USP_LANDING_AFTER_CALL)
            continue;
        bool is_inside = usp_range_holds(function, word - 1);
        bool is_caller = calls_directly(walk, word);
        if (is_inside && is_caller) /* nothing tells how deep a recursion was */
            return false;
        if (!is_inside && !is_caller)
            continue;
        walk_from(walk, word, slot + word_size, false);
        if (is_inside)
            start_at(snapshot, event, walk->first, walk->first, walk->stack);
        else
            put_before(snapshot, event, USP_VIA_STACK_SEARCH, walk->first, walk->stack);
        if (is_sound(walk))
            return true;
    }
    return false;
}

/* Whether the instruction has left the stack that its frame is on. */
static bool has_left_stack(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    if (!usp_instruction_switches_stack(snapshot->arch, &walk->instruction) ||
        walk->instruction.alignment_bits)
        return false;
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(&walk->graph->rules, snapshot->space, snapshot->registers.pc);
    return here && !here->obstacle && here->rule.cfa == USP_RULE_SP;
}

/* A retpoline, or i386's lazy binding, returns to an address that lies above the true one. */
static bool only_jumps(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(&walk->graph->rules, snapshot->space, snapshot->registers.pc);
    return here && !here->obstacle && here->rule.cfa == USP_RULE_SP &&
           here->rule.cfa_offset >= 2 * snapshot->arch->word_size + walk->instruction.released;
}

/* Takes the registers to be those just after the instruction, which does not leave its frame. */
static void walk_after_instruction(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    const struct usp_instruction *instruction = &walk->instruction;
    const struct usp_arch *arch = snapshot->arch;
    uint64_t event = snapshot->registers.pc;
    if (instruction->flow == USP_FLOW_CALL)
        return walk_from(walk, event, sp_of(walk) + arch->word_size, true);
    if (instruction->flow == USP_FLOW_RETURN)
        return walk_from(walk, event, sp_of(walk) - arch->word_size - instruction->released, true);
    /* What writes no register leaves the event's own rule right, even at the end of a function. */
    bool goes_on =
        instruction->flow == USP_FLOW_NEXT && usp_instruction_may_write(arch, instruction);
    walk_from(walk, goes_on ? event + instruction->length : event, sp_of(walk), true);
    start_at(snapshot, event, walk->first, walk->first, walk->stack);
}

/* Whether the walk shows that the registers are of a later moment still. */
static bool is_contradicted(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    const struct usp_stack *stack = walk->stack;
    uint64_t top;
    if (walk->instruction.flow == USP_FLOW_CALL &&
        usp_memory_read(&snapshot->memory, sp_of(walk), snapshot->arch->word_size, &top) &&
        top != snapshot->registers.pc + walk->instruction.length)
        return true;
    if (stack->count == walk->first + 1)
        return stack->end == USP_END_BAD_RETURN_ADDRESS || stack->end == USP_END_BAD_RULE;
    return usp_call_graph_link(walk->graph, snapshot, stack, walk->first) == USP_REACH_NEVER;
}

/* For registers that may be of any later moment. */
static bool is_confirmed(const struct walk *walk)
{
    if (walk->stack->count == walk->first + 1)
        return walk->stack->end == USP_END_ROOT;
    const struct usp_frame *frames = &walk->stack->frames[walk->first];
    bool is_usual = !usp_target_before(walk->snapshot, frames[1].address) &&
                    usp_call_graph_sightings(walk->graph, walk->snapshot->space, frames[1].address,
                                             frames[0].address) > 0;
    return (is_usual || calls_directly(walk, frames[1].address)) && is_sound(walk);
}

/*
 * Until April 2025 Linux gave Intel's events the registers of the interrupt, too. The fix went into
 * many old releases, so only the samples can tell.
 */
static bool are_often_late(const struct usp_hardware_cache *cache)
{
    return cache->late_count >= FEWEST_LATE &&
           cache->late_count * EVENTS_FOR_EACH_LATE > cache->event_count;
}

static void count_event(struct usp_hardware_cache *cache, bool is_late)
{
    cache->late_count += is_late;
    if (++cache->event_count == MOST_COUNTED_EVENTS) {
        cache->event_count /= 2;
        cache->late_count /= 2;
    }
}

/*
 * Generated code mostly keeps a frame pointer, which few instructions change. A missing vDSO is
 * left by the look of the stack, which after a return is that of another frame.
 */
static void walk_in_unseen_code(const struct walk *walk)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    struct usp_stack *stack = walk->stack;
    uint64_t event = snapshot->registers.pc;
    usp_walk(walk->walker, snapshot, stack);
    if (stack->count == walk->first + 1)
        return;
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, event);
    if (!mapping || !usp_mapping_is_generated(mapping))
        give_up(walk, USP_END_MODULE_MISSING);
    else if (stack->frames[walk->first + 1].address - event <= USP_LONGEST_INSTRUCTION)
        start_at(snapshot, event, walk->first, walk->first + 1, stack); /* it was a call */
}

static void walk_from_event(const struct walk *walk, bool is_loose)
{
    if (walk->instruction.flow == USP_FLOW_RETURN && !only_jumps(walk)) {
        if (is_loose || !walk_after_return(walk))
            give_up(walk, USP_END_EVENT_SKID);
        return;
    }
    if (has_left_stack(walk))
        return give_up(walk, USP_END_MID_SWITCH);
    const struct usp_snapshot *snapshot = walk->snapshot;
    uint64_t event = snapshot->registers.pc;
    uint8_t first_byte;
    if (!usp_snapshot_code(snapshot, event, 1, &first_byte).size)
        return walk_in_unseen_code(walk);
    walk_after_instruction(walk);
    bool is_late = is_contradicted(walk);
    if (!usp_has_failed())
        count_event(walk->cache, is_late);
    if ((is_late || is_loose) && !is_confirmed(walk) && !walk_from_later(walk))
        give_up(walk, USP_END_EVENT_SKID);
}

void usp_walk_precise(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                      struct usp_precise_event event, struct usp_stack *stack)
{
    const struct usp_arch *arch = snapshot->arch;
    if (!event.address || usp_has_link_register(arch) || stack->count == USP_MAX_FRAMES ||
        !usp_register_known(&snapshot->registers, arch->sp))
        return usp_walk(walker, snapshot, stack);
    event.cache->graph.rules.arch = arch;
    struct walk walk = {.walker = walker,
                        .graph = &event.cache->graph,
                        .cache = event.cache,
                        .snapshot = snapshot,
                        .instruction = usp_snapshot_instruction(snapshot, event.address),
                        .stack = stack,
                        .first = stack->count};
    if (snapshot->registers.pc == event.address) {
        walk_from_event(&walk, event.is_loose || are_often_late(event.cache));
    } else {
        usp_walk(walker, snapshot, stack);
        usp_rewind_stack(walk.graph, snapshot, event.address, walk.first, stack);
    }
    if (usp_end_reaches_root(stack->end))
        usp_call_graph_learn(walk.graph, snapshot->space, stack, walk.first);
}

void usp_walk_check_precise_chain(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                                  struct usp_precise_event event, size_t first,
                                  struct usp_stack *stack)
{
    if (!event.address || usp_has_link_register(snapshot->arch))
        return usp_walk_check_chain(walker, snapshot, first, stack);
    struct usp_instruction instruction = usp_snapshot_instruction(snapshot, event.address);
    uint64_t *pc = &stack->frames[first].address;
    /* Old kernels start the chain with the event's address, and go on from the later FP. */
    if (*pc == event.address && instruction.flow == USP_FLOW_NEXT)
        *pc += instruction.length;
    /* At a callee's first instruction FP is still the caller's, so the chain is the event's. */
    if (instruction.flow == USP_FLOW_CALL &&
        (instruction.target ? *pc == instruction.target
                            : usp_function_around(snapshot->space, *pc).start == *pc))
        *pc = event.address;
    usp_walk_check_chain(walker, snapshot, first, stack);
    event.cache->graph.rules.arch = snapshot->arch;
    if (*pc != event.address)
        usp_rewind_stack(&event.cache->graph, snapshot, event.address, first, stack);
}
