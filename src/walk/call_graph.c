#include "walk/call_graph.h"

#include "arch/i386.h"
#include "arch/x86_64.h"
#include "base/alloc.h"
#include "base/cursor.h"
#include "object/imports.h"
#include "object/symbols.h"

/* docs/limits.md states the limits. */
enum {
    LARGEST_FUNCTION = 128 << 10,
    MOST_SEARCHED_MAPPINGS = 2048,
};

static const usp_target marks = USP_TARGET_SLOT | USP_TARGET_RESOLVER;

/* A run-time address, as a place in its file. */
struct place {
    const struct usp_object *object; /* or NULL */
    uint64_t bias;
};

static struct place place_of(const struct usp_space *space, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(space, address);
    uint64_t file_address;
    if (!mapping || !usp_mapping_file_address(mapping, address, &file_address))
        return (struct place){0};
    return (struct place){mapping->module->object, address - file_address};
}

/* What the last four bytes of the instruction that ends at `end` point at, in a PIC's manner. */
static uint64_t operand_before(struct place place, uint64_t end)
{
    struct usp_bytes code = usp_object_bytes_at(place.object, end - place.bias - sizeof(int32_t));
    struct usp_cursor cursor =
        usp_cursor_over(usp_object_fetch(place.object, usp_slice(code, 0, sizeof(int32_t))));
    uint64_t distance = (uint64_t)usp_read_signed(&cursor, sizeof(int32_t));
    return distance +
           (place.object->arch == &usp_arch_i386 ? place.bias + usp_object_got(place.object) : end);
}

/*
 * A slot lies in data, which an address space does not hold. So a slot's target has the address of
 * the end of an instruction that goes through it.
 */
usp_target usp_target_of(const struct usp_snapshot *snapshot, uint64_t address,
                         const struct usp_instruction *instruction)
{
    enum {
        SHORTEST = 6
    };
    if (instruction->through_fixed_slot && instruction->length >= SHORTEST)
        return (address + instruction->length) | USP_TARGET_SLOT;
    return snapshot->arch == &usp_arch_i386 ? (uint32_t)instruction->target
                                            : instruction->target & ~marks;
}

usp_target usp_target_before(const struct usp_snapshot *snapshot, uint64_t return_address)
{
    enum {
        THROUGH_SLOT = 6
    };
    uint64_t callee;
    if (usp_landing_at(snapshot, return_address, &callee) != USP_LANDING_AFTER_CALL || callee)
        return callee & ~marks;
    struct usp_instruction call = usp_snapshot_instruction(snapshot, return_address - THROUGH_SLOT);
    return call.flow == USP_FLOW_CALL && call.length == THROUGH_SLOT
               ? usp_target_of(snapshot, return_address - THROUGH_SLOT, &call)
               : 0;
}

static void add_exit(struct usp_call_node *node, usp_target target)
{
    for (size_t i = 0; i < node->exit_count; i++)
        if (node->exits[i] == target)
            return;
    if (!target || node->exit_count == USP_MOST_EXITS)
        node->is_open = true;
    else
        node->exits[node->exit_count++] = target;
}

struct slot_search {
    uint64_t slots[2]; /* i386 code gives either a distance or an address */
    struct usp_import found;
};

static bool keep_if_wanted(void *context, const struct usp_import *import)
{
    struct slot_search *search = context;
    if (import->slot == search->slots[0] || import->slot == search->slots[1])
        search->found = *import;
    return !search->found.slot;
}

/* Any file that defines the name may be the one that the loader chose. */
static void add_definitions(const struct usp_space *space, const char *name,
                            struct usp_call_node *node)
{
    size_t count = USP_MIN(arrlenu(space->mappings), MOST_SEARCHED_MAPPINGS);
    node->is_open |= count < arrlenu(space->mappings);
    for (size_t i = 0; i < count; i++) {
        struct place place = place_of(space, space->mappings[i].addresses.start);
        if (!place.object)
            place = place_of(space, space->mappings[i].addresses.end - USP_SMALLEST_PAGE);
        struct usp_export exports[USP_MOST_EXPORTS];
        size_t found = place.object ? usp_object_exports(place.object, name, exports) : 0;
        for (size_t j = 0; j < found; j++)
            add_exit(node, ((exports[j].address + place.bias) & ~marks) |
                               (exports[j].is_indirect ? USP_TARGET_RESOLVER : 0));
    }
}

static void read_slot(const struct usp_space *space, uint64_t end, struct usp_call_node *node)
{
    struct place place = place_of(space, end - 1);
    if (!place.object)
        return;
    uint64_t slot = operand_before(place, end) - place.bias;
    struct slot_search search = {{slot, slot}, {0}};
    if (place.object->arch == &usp_arch_i386 && !place.bias)
        search.slots[1] = slot - usp_object_got(place.object);
    /* Outside the GOT such a word is a variable, which may hold anything by now. */
    const struct usp_section *got = usp_object_section(place.object, ".got");
    usp_object_imports(place.object, got && usp_range_holds(got->addresses, slot), keep_if_wanted,
                       &search);
    if (search.found.symbol)
        add_definitions(space, search.found.symbol, node);
    else if (search.found.slot)
        add_exit(node, ((search.found.target + place.bias) & ~marks) |
                           (search.found.is_indirect ? USP_TARGET_RESOLVER : 0));
}

/* A resolver takes the address of each function that it may choose. */
static void read_resolver(const struct usp_snapshot *snapshot, uint64_t address,
                          struct usp_call_node *node)
{
    struct place place = place_of(snapshot->space, address);
    struct usp_range code = usp_function_around(snapshot->space, address);
    while (place.object && address < code.end && code.end - code.start <= LARGEST_FUNCTION) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        address += next.length;
        uint64_t choice = operand_before(place, address) & ~marks;
        if (next.flow == USP_FLOW_NEXT && next.length > sizeof(int32_t) + 1 && choice &&
            usp_function_around(snapshot->space, choice).start == choice)
            add_exit(node, choice);
        /* It has a helper, or looks its choice up, as for the vDSO. */
        node->is_open |= next.flow == USP_FLOW_CALL && !next.only_reads_pc;
    }
}

/* With a frame in place, a jump stays in its function, as that of a switch does. */
static bool has_no_frame(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                         uint64_t address)
{
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(&graph->rules, snapshot->space, address);
    return !here || here->obstacle || here->rule.cfa == USP_RULE_SLOW ||
           (here->rule.cfa == USP_RULE_SP && here->rule.cfa_offset <= snapshot->arch->word_size);
}

/* All the stubs of a PLT are one function to its CFI. */
static bool read_stub(const struct usp_snapshot *snapshot, uint64_t start,
                      struct usp_call_node *node)
{
    enum {
        MOST_INSTRUCTIONS = 3 /* a branch target's mark, mold's index, and the jump */
    };
    uint64_t address = start;
    uint64_t written = 0;
    for (unsigned i = 0; i < MOST_INSTRUCTIONS; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow == USP_FLOW_JUMP && next.through_fixed_slot) {
            node->code = (struct usp_range){start, address + next.length};
            node->is_stub =
                !(written & ~USP_BIT(snapshot->arch == &usp_arch_i386 ? USP_ECX : USP_R11));
            add_exit(node, usp_target_of(snapshot, address, &next));
            return true;
        }
        if (next.flow != USP_FLOW_NEXT)
            break;
        written |= usp_instruction_may_write(snapshot->arch, &next);
        address += next.length;
    }
    return false;
}

static void add_jump(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                     uint64_t address, const struct usp_instruction *jump,
                     struct usp_call_node *node)
{
    usp_target target = usp_target_of(snapshot, address, jump);
    if (jump->target ? usp_range_holds(node->code, target)
                     : !has_no_frame(graph, snapshot, address))
        return;
    /* Many jumps lead into one cold part, and back from it. */
    if (jump->target && !has_no_frame(graph, snapshot, target))
        target = usp_function_around(snapshot->space, target).start;
    add_exit(node, target);
}

static void read_function(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                          struct usp_call_node *node)
{
    struct usp_range code = node->code = usp_function_around(snapshot->space, node->target);
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(&graph->rules, snapshot->space, node->target);
    /* Without a record, the function's bounds are a guess too. */
    node->is_open = !here || here->obstacle || usp_via_is_guess(here->rule.via) || !code.end ||
                    code.end - code.start > LARGEST_FUNCTION;
    if (code.end - code.start > LARGEST_FUNCTION)
        return;
    struct usp_instruction last = {.flow = USP_FLOW_STOP};
    for (uint64_t address = code.start; address < code.end;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        if (next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH)
            add_jump(graph, snapshot, address, &next, node);
        /* A retpoline jumps by returning to what it has just stored. */
        node->is_open |= next.flow == USP_FLOW_RETURN && last.operations[0].kind == USP_OP_STORE &&
                         last.operations[0].base == snapshot->arch->sp;
        address += next.length;
        last = next.is_padding ? last : next;
    }
    if (last.flow == USP_FLOW_NEXT || last.flow == USP_FLOW_BRANCH) {
        uint64_t address = code.end;
        for (struct usp_instruction next;
             address - code.end < USP_CACHE_LINE &&
             (next = usp_snapshot_instruction(snapshot, address)).is_padding;)
            address += next.length;
        add_exit(node, address);
    }
}

/* The result holds until the next call. */
static const struct usp_call_node *node_of(struct usp_call_graph *graph,
                                           const struct usp_snapshot *snapshot, usp_target target)
{
    const struct usp_space *space = snapshot->space;
    struct usp_call_node *node = &graph->nodes[usp_cache_slot(space, target, USP_CALL_NODE_BITS)];
    /* A new mapping keeps the stamp, and may define a name. */
    uint64_t stamp = space->stamp + ((uint64_t)arrlenu(space->mappings) << 48);
    if (node->target == target && node->stamp == stamp)
        return node;
    *node = (struct usp_call_node){.target = target};
    if (target & USP_TARGET_SLOT)
        read_slot(space, target & ~marks, node);
    else if (target & USP_TARGET_RESOLVER)
        read_resolver(snapshot, target & ~marks, node);
    else if (!read_stub(snapshot, target, node))
        read_function(graph, snapshot, node);
    node->is_open |= (target & marks) && !node->exit_count;
    node->stamp = usp_has_failed() ? 0 : stamp;
    return node;
}

void usp_call_graph_follow(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                           usp_target target, struct usp_reached *reached)
{
    usp_target targets[USP_MOST_REACHED] = {target};
    size_t count = target != 0;
    reached->is_open = !target;
    reached->has_slot = false;
    reached->count = 0;
    for (size_t next = 0; next < count; next++) {
        const struct usp_call_node *node = node_of(graph, snapshot, targets[next]);
        reached->is_open |= node->is_open;
        reached->has_slot |= (node->target & USP_TARGET_SLOT) != 0;
        bool is_new = node->code.end;
        for (size_t i = 0; i < reached->count; i++)
            is_new &= reached->functions[i].start != node->code.start;
        if (is_new)
            reached->functions[reached->count++] = node->code;
        for (size_t i = 0; i < node->exit_count; i++) {
            size_t known = 0;
            while (known < count && targets[known] != node->exits[i])
                known++;
            if (known == USP_MOST_REACHED)
                reached->is_open = true;
            else if (known == count)
                targets[count++] = node->exits[i];
        }
    }
}

/*
 * Code that is entered in ways that no jump shows. A cold part starts with a frame in place, and so
 * does the loader's lazy binding, to which the rest of a PLT leads.
 */
static bool has_hidden_entry(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                             const struct usp_reached *reached, uint64_t address)
{
    struct place place = place_of(snapshot->space, address);
    const struct usp_section *section =
        place.object ? usp_object_code_section(place.object, address - place.bias) : NULL;
    if (section && strstr(section->name, "plt"))
        return reached->has_slot && !(has_no_frame(graph, snapshot, address) &&
                                      node_of(graph, snapshot, address)->is_stub);
    struct usp_range function = usp_function_around(snapshot->space, address);
    return !function.end || !has_no_frame(graph, snapshot, function.start) ||
           (reached->has_slot && !section);
}

enum usp_reach usp_call_graph_reach(struct usp_call_graph *graph,
                                    const struct usp_snapshot *snapshot, usp_target target,
                                    uint64_t address)
{
    if (target && usp_range_holds(node_of(graph, snapshot, target)->code, address))
        return USP_REACH_SURELY;
    struct usp_reached reached;
    usp_call_graph_follow(graph, snapshot, target, &reached);
    for (size_t i = 0; i < reached.count; i++)
        if (usp_range_holds(reached.functions[i], address))
            return USP_REACH_SURELY;
    return reached.is_open || has_hidden_entry(graph, snapshot, &reached, address)
               ? USP_REACH_MAYBE
               : USP_REACH_NEVER;
}

bool usp_call_graph_enters(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                           usp_target target, uint64_t start)
{
    enum {
        MOST_HOPS = 3 /* a stub, its slot, and a resolver */
    };
    for (unsigned hop = 0; target && target != start && hop < MOST_HOPS; hop++) {
        const struct usp_call_node *node = node_of(graph, snapshot, target);
        if (!node->is_stub && !(target & marks))
            break;
        target = node->exits[0];
        for (size_t i = 1; i < node->exit_count; i++)
            if (node->exits[i] == start || ((node->exits[i] & marks) && target != start))
                target = node->exits[i];
    }
    return target == start;
}

enum usp_reach usp_call_graph_link(struct usp_call_graph *graph,
                                   const struct usp_snapshot *snapshot,
                                   const struct usp_stack *stack, size_t index)
{
    const struct usp_frame *callee = &stack->frames[index];
    if (index + 1 >= stack->count || !callee[1].is_return_address)
        return USP_REACH_MAYBE;
    return usp_call_graph_reach(graph, snapshot, usp_target_before(snapshot, callee[1].address),
                                usp_frame_instruction(callee));
}

void usp_call_graph_learn(struct usp_call_graph *graph, const struct usp_space *space,
                          const struct usp_stack *stack, size_t first)
{
    for (size_t i = first; i + 1 < stack->count && !usp_has_failed(); i++) {
        if (stack->frames[i + 1].via == USP_VIA_STACK_SEARCH) /* which may rest on this memory */
            continue;
        uint64_t return_address = stack->frames[i + 1].address;
        uint64_t address = usp_frame_instruction(&stack->frames[i]);
        struct usp_seen_call *call =
            &graph->seen[usp_cache_slot(space, return_address, USP_SEEN_CALL_BITS)];
        if (call->return_address != return_address || call->stamp != space->stamp)
            *call = (struct usp_seen_call){.return_address = return_address, .stamp = space->stamp};
        call->sightings += call->sightings < UINT8_MAX;
        bool is_known = call->count > USP_MOST_SEEN_CALLEES;
        for (size_t j = 0; !is_known && j < call->count; j++)
            is_known = usp_range_holds(call->callees[j], address);
        if (is_known)
            continue;
        if (call->count < USP_MOST_SEEN_CALLEES)
            call->callees[call->count] = usp_function_around(space, address);
        call->count += !usp_has_failed();
    }
}

const struct usp_seen_call *usp_call_graph_seen(const struct usp_call_graph *graph,
                                                const struct usp_space *space,
                                                uint64_t return_address)
{
    const struct usp_seen_call *call =
        &graph->seen[usp_cache_slot(space, return_address, USP_SEEN_CALL_BITS)];
    return call->return_address == return_address && call->stamp == space->stamp &&
                   call->count <= USP_MOST_SEEN_CALLEES
               ? call
               : NULL;
}

int usp_call_graph_sightings(const struct usp_call_graph *graph, const struct usp_space *space,
                             uint64_t return_address, uint64_t address)
{
    const struct usp_seen_call *call = usp_call_graph_seen(graph, space, return_address);
    if (!call)
        return graph->seen[usp_cache_slot(space, return_address, USP_SEEN_CALL_BITS)].count ? -1
                                                                                            : 0;
    for (size_t i = 0; i < call->count; i++)
        if (usp_range_holds(call->callees[i], address))
            return call->sightings;
    return 0;
}
