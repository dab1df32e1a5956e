#include "engine/ebpf/supply.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/ebpf/window.h"
#include "walk/transit.h"

_Static_assert(sizeof(struct usp_pool_space) +
                       USP_POOL_MOST_MAPPINGS * sizeof(struct usp_pool_mapping) <=
                   USP_POOL_LARGEST_RECORD,
               "a process's mappings fit a record");

/* An instruction, as the kernel looks it up. */
struct place {
    struct usp_module *module;
    uint64_t file;
    uint64_t address; /* relative to the file */
    uint64_t bias;
};

/* A mapping in the pool has a single bias, so it covers only the first executable segment. */
static bool describe_mapping(const struct usp_arch *arch, const struct usp_mapping *mapping,
                             struct usp_pool_mapping *described)
{
    const struct usp_object *object = mapping->module->object;
    if (!object || object->arch != arch)
        return false;
    uint64_t origin = mapping->addresses.start - mapping->offset;
    USP_EACH (segment, object->segments) {
        uint64_t start = origin + segment->offset;
        struct usp_range covered = usp_range_within(
            mapping->addresses, (struct usp_range){start, start + segment->bytes.size});
        if (!segment->executable || covered.start >= covered.end)
            continue;
        *described = (struct usp_pool_mapping){.addresses = covered,
                                               .bias = start - segment->addresses.start,
                                               .file = usp_window_file(mapping->module)};
        return true;
    }
    return false;
}

static void supply_mappings(struct usp_supply *supply, const struct usp_handover *handover)
{
    struct usp_process *process = handover->process;
    uint64_t key = usp_pool_space_key(process->pid);
    size_t count = USP_MIN(arrlenu(process->space.mappings), USP_POOL_MOST_MAPPINGS);
    uint64_t origin = usp_pool_mix(process->space.stamp, arrlenu(process->space.mappings));
    struct usp_pool_space *space = usp_pool_find(supply->pool, key);
    bool is_same_program = space && space->image.id == handover->sample->image.id;
    bool has_deep_stacks = (handover->stack->end == USP_END_STACK_COPY_SHORT &&
                            !handover->sample->copy_is_cut && !handover->sample->lacks_stacks) ||
                           (is_same_program && space->has_deep_stacks);
    bool switches_contexts =
        handover->stack->end == USP_END_MID_SWITCH || (is_same_program && space->switches_contexts);
    if (is_same_program && space->image.code_pages == handover->sample->image.code_pages &&
        space->origin == origin) {
        space->has_deep_stacks = has_deep_stacks;
        space->switches_contexts = switches_contexts;
        space->needs_wakeup = usp_runtimes_are_urgent(&process->runtimes);
        return;
    }
    space =
        usp_pool_begin(supply->pool, key, sizeof *space + (count + 1) * sizeof *space->mappings);
    space->image = handover->sample->image;
    space->address_mask = usp_snapshot_address_mask(handover->snapshot);
    space->origin = origin;
    space->is_paced = arrlenu(process->runtimes.all);
    space->needs_wakeup = usp_runtimes_are_urgent(&process->runtimes);
    space->has_deep_stacks = has_deep_stacks;
    space->switches_contexts = switches_contexts;
    USP_EACH (mapping, process->space.mappings) {
        struct usp_pool_mapping described;
        if (space->mapping_count < count &&
            describe_mapping(handover->snapshot->arch, mapping, &described))
            space->mappings[space->mapping_count++] = described;
    }
    usp_pool_publish(supply->pool);
}

static struct usp_rule supply_rule(struct usp_supply *supply, const struct place *place)
{
    const struct usp_pool_window *window =
        usp_pool_find(supply->pool, usp_pool_window_key(place->file, place->address));
    struct usp_range function;
    /* The code there may have been analysed since the window was compiled. */
    if (!window || (usp_pool_window_rule(window, place->address).cfa == USP_RULE_NONE &&
                    usp_lazy_table_rule(place->module->table, place->address, &function).cfa !=
                        USP_RULE_NONE)) {
        window = usp_window_load(supply->pool, place->module, place->address);
        supply->table_count++;
    }
    return usp_pool_window_rule(window, place->address);
}

/*
 * Marks a whole line at once. With a link register, every innermost frame needs a mark, and so does
 * the caller of a leaf.
 */
static void examine_line(struct usp_supply *supply, const struct usp_snapshot *snapshot,
                         const struct place *place, uint8_t *marks)
{
    unsigned size = snapshot->arch->call_lengths[0]; /* all instructions have this size */
    uint64_t start = place->address - place->address % USP_POOL_LINE_SIZE;
    const struct usp_pool_window *window =
        usp_pool_find(supply->pool, usp_pool_window_key(place->file, start));
    for (unsigned offset = 0; window && offset < USP_POOL_LINE_SIZE; offset += size) {
        struct usp_rule rule = usp_pool_window_rule(window, start + offset);
        uint64_t pc = place->bias + start + offset;
        uint64_t callee;
        if (!usp_pool_rule_is_followed(&rule))
            continue;
        if (usp_walk_trusts_rule(supply->walker, snapshot->arch, snapshot->space, pc))
            marks[offset] |= USP_MARK_HOLDS_BETWEEN_CALLS;
        if (usp_snapshot_instruction(snapshot, pc).flow == USP_FLOW_CALL &&
            usp_landing_at(snapshot, pc + size, &callee) == USP_LANDING_AFTER_CALL)
            marks[offset + size - 1] |= USP_MARK_AFTER_CALL;
    }
}

static void supply_mark(struct usp_supply *supply, const struct usp_snapshot *snapshot,
                        const struct place *place, uint8_t mark)
{
    uint64_t key = usp_pool_line_key(place->file, place->address);
    struct usp_pool_line *line = usp_pool_find(supply->pool, key);
    if (!line) {
        line = usp_pool_begin(supply->pool, key, sizeof *line);
        if (usp_has_link_register(snapshot->arch))
            examine_line(supply, snapshot, place, line->marks);
        usp_pool_publish(supply->pool);
    }
    line->marks[place->address % USP_POOL_LINE_SIZE] |= mark;
}

/*
 * Returns the mark for a return address, or 0 if the walk's result rested on more than the address.
 */
static uint8_t mark_of_return(const struct usp_handover *handover, size_t index,
                              const struct usp_rule *rule)
{
    const struct usp_snapshot *snapshot = handover->snapshot;
    const struct usp_stack *stack = handover->stack;
    uint64_t address = stack->frames[index].address;
    bool is_last = index + 1 == stack->count;
    bool is_root = is_last && stack->end == USP_END_ROOT;
    uint64_t callee;
    switch (usp_landing_at(snapshot, address, &callee)) {
    case USP_LANDING_AFTER_CALL:
        return is_root && rule->ra != USP_RULE_RA_UNDEFINED && usp_ends_thread(snapshot, address)
                   ? USP_MARK_THREAD_END
                   : USP_MARK_AFTER_CALL;
    case USP_LANDING_CONTEXT_START:
        return is_root ? USP_MARK_CONTEXT_START : 0;
    case USP_LANDING_ENTRY: /* which the walk has found to be planted, if it went no further */
        return is_root && !stack->frames[index].is_return_address ? USP_MARK_CONTEXT_START : 0;
    case USP_LANDING_SIGNAL_TRAMPOLINE:
        return !is_last && stack->frames[index + 1].via == USP_VIA_SIGNAL_FRAME
                   ? USP_MARK_SIGNAL_TRAMPOLINE
                   : 0;
    default:
        return 0;
    }
}

static bool locate(const struct usp_snapshot *snapshot, uint64_t address, struct place *place)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    if (!mapping || !usp_mapping_file_address(mapping, address, &place->address) ||
        mapping->module->object->arch != snapshot->arch)
        return false;
    if (place->module != mapping->module)
        place->file = usp_window_file(mapping->module);
    place->module = mapping->module;
    place->bias = address - place->address;
    return true;
}

/* Supplies the tables and marks of each frame, up to the first that the kernel could not pass. */
static void supply_frames(struct usp_supply *supply, const struct usp_handover *handover)
{
    const struct usp_snapshot *snapshot = handover->snapshot;
    struct place place = {0};
    bool needs_call = false;
    for (size_t i = handover->first; i < handover->stack->count; i++) {
        const struct usp_frame *frame = &handover->stack->frames[i];
        bool is_return = i > handover->first && frame->via != USP_VIA_SIGNAL_FRAME;
        if (!locate(snapshot, frame->address - is_return, &place))
            return;
        struct usp_rule rule = supply_rule(supply, &place);
        uint8_t mark = 0;
        if (is_return && (needs_call || !usp_pool_rule_suffices(&rule)))
            mark = mark_of_return(handover, i, &rule);
        else if (!is_return && usp_has_link_register(snapshot->arch) &&
                 usp_walk_trusts_rule(supply->walker, snapshot->arch, snapshot->space,
                                      frame->address))
            mark = USP_MARK_HOLDS_BETWEEN_CALLS;
        if (mark)
            supply_mark(supply, snapshot, &place, mark);
        if (!usp_pool_rule_is_followed(&rule) && mark != USP_MARK_SIGNAL_TRAMPOLINE)
            return;
        needs_call =
            (rule.cfa == USP_POOL_RULE_SWITCH) ||
            usp_needs_call(rule.via & ~USP_POOL_ENDS_FUNCTION, rule.ra == USP_RULE_RA_IN_LINK);
    }
}

/*
 * If the pool is too small, every sample needs new tables. A large program that is starting needs
 * them too, and on aarch64 its marks cost four times as much as its walks. Once the pool has
 * wrapped, or while samples are read late, that work is limited to a quarter of the time, so that
 * it does not hold up the walks.
 */
static void supply_frames_throttled(struct usp_supply *supply, const struct usp_handover *handover)
{
    enum {
        IDLE_PER_WORK = 3,
        LATE_NS = 100 * USP_NS_PER_MS,
    };
    uint64_t start_ns = usp_now_ns();
    if (start_ns < supply->throttled_until_ns)
        return;
    supply_frames(supply, handover);
    if (supply->pool->added_bytes > supply->pool->size ||
        start_ns > handover->sample->header.time_ns + LATE_NS)
        supply->throttled_until_ns = start_ns + (1 + IDLE_PER_WORK) * (usp_now_ns() - start_ns);
}

void usp_supply_for(struct usp_supply *supply, const struct usp_handover *handover)
{
    /*
     * The kernel cannot tell when a file is replaced by another of the same size. A process that
     * has just reused addresses therefore gets nothing for a second.
     */
    struct usp_process *process = handover->process;
    if (process->reused.end &&
        handover->sample->header.time_ns < process->reused_at_ns + USP_NS_PER_S)
        return;
    process->reused = (struct usp_range){0};
    if (handover->snapshot->arch->word_size == sizeof(uint64_t))
        supply_frames_throttled(supply, handover);
    supply_mappings(supply, handover);
}

void usp_supply_review(struct usp_supply *supply, const struct usp_process *process)
{
    if (process->reused.end)
        usp_pool_withdraw(supply->pool, usp_pool_space_key(process->pid));
}
