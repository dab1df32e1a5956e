/*
 * The fast path walks until a rule is beyond it. The slow path then catches up from where it last
 * stood, recovering every register on the way, takes that one step, and hands back.
 */
#include "walk/walker.h"

#include "base/alloc.h"
#include "rule/step.h"
#include "walk/between_calls.h"
#include "walk/frame_chain.h"
#include "walk/plugin.h"
#include "walk/row_choice.h"
#include "walk/transit.h"

enum {
    TRAILS = 16,
    TRAIL_LENGTH = 128,
};

/* Where recent walks found return addresses, a cache line at a time. */
struct trail {
    uint64_t lines[TRAIL_LENGTH];
};

struct usp_walker {
    struct usp_rule_cache cache;
    struct trail trails[TRAILS]; /* by where the stack lies, so roughly by thread */
};

struct usp_walker *usp_walker_create(void)
{
    return USP_TRY_NEW(struct usp_walker);
}

void usp_walker_forget(struct usp_walker *walker)
{
    memset(&walker->cache, 0, sizeof walker->cache);
}

void usp_walker_destroy(struct usp_walker *walker)
{
    free(walker);
}

/* Goes on from the slow path's frame. Returns USP_END_NOT_YET where it declines. */
static enum usp_end walk_fast(const struct usp_slow_path *path, struct trail *trail)
{
    const struct usp_arch *arch = path->snapshot->arch;
    const struct usp_space *space = path->snapshot->space;
    const struct usp_memory memory = path->snapshot->memory;
    const struct usp_registers *registers = &path->state.registers;
    unsigned word_size = arch->word_size;
    struct usp_rule_cache *cache = path->cache;
    struct usp_stack *stack = path->stack;
    bool fp_known = usp_register_known(registers, arch->fp);
    bool link_known = usp_register_known(registers, arch->link_register);
    struct usp_step_state state = {
        .pc = registers->pc,
        .sp = registers->value[arch->sp],
        .fp = fp_known ? registers->value[arch->fp] : 0,
        .link = link_known ? registers->value[arch->link_register] : 0,
        .address_mask = path->state.address_mask,
        .fp_known = fp_known,
        .link_known = link_known,
    };
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(cache, space, usp_frame_instruction(&stack->frames[path->frame]));
    while (here) {
        enum usp_step_result result = usp_step(&here->rule, word_size, &memory, &state);
        /* What cannot be read of live memory is a sign of a wrong rule. */
        if (USP_UNLIKELY(result != USP_STEPPED))
            return result == USP_STEP_ROOT ? USP_END_ROOT
                   : result == USP_STEP_DECLINED || usp_memory_is_whole(&memory)
                       ? USP_END_NOT_YET
                       : USP_END_STACK_COPY_SHORT;
        trail->lines[(state.sp - 1) / USP_CACHE_LINE % TRAIL_LENGTH] = state.sp - 1;
        struct usp_frame caller = usp_frame_at(arch, state.pc, here->rule.via, true);
        bool needs_call = usp_needs_call(caller.via, here->rule.ra == USP_RULE_RA_IN_LINK);
        here = usp_rule_cache_rule(cache, space, usp_frame_instruction(&caller));
        if (USP_UNLIKELY(!here || here->landing >
                                      (needs_call ? USP_LANDING_AFTER_CALL : USP_LANDING_PRESUMED)))
            break;
        if (USP_UNLIKELY(!usp_stack_push(stack, caller)))
            return USP_END_DEPTH_LIMIT;
    }
    return USP_END_NOT_YET;
}

/*
 * A copied stack is cold, and each step needs the last one's result, so a walk would wait for
 * memory once a frame. Most frames lie where they did in the thread's last walks: ask for all at
 * once.
 */
static struct trail *prefetch_stack(struct usp_walker *walker, const struct usp_memory *memory)
{
    enum {
        INNERMOST_BYTES = 1024,
        STACK_SPACING_BITS = 23
    };
    for (size_t offset = 0; offset < USP_MIN(memory->stack.size, INNERMOST_BYTES);
         offset += USP_CACHE_LINE)
        __builtin_prefetch(memory->stack.data + offset);
    struct trail *trail = &walker->trails[(memory->stack_address >> STACK_SPACING_BITS) % TRAILS];
    for (size_t i = 0; i < TRAIL_LENGTH; i++) {
        uint64_t offset = trail->lines[i] - memory->stack_address;
        if (offset < memory->stack.size)
            __builtin_prefetch(memory->stack.data + offset);
    }
    return trail;
}

/* The call that ends a signal handler leaves the PC just past its trampoline. */
static bool is_in_sigreturn(struct usp_walker *walker, const struct usp_snapshot *snapshot)
{
    uint64_t address = snapshot->registers.pc - 1;
    const struct usp_cached_rule *rule =
        usp_rule_cache_rule(&walker->cache, snapshot->space, address);
    const struct usp_cached_row *row =
        rule && rule->rule.cfa == USP_RULE_SLOW
            ? usp_rule_cache_row(&walker->cache, snapshot->space, address)
            : NULL;
    return row && row->row.signal_frame;
}

static bool begin(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                  struct usp_stack *stack, struct usp_slow_path *path)
{
    walker->cache.arch = snapshot->arch;
    struct usp_frame first =
        usp_frame_at(snapshot->arch, snapshot->registers.pc, USP_VIA_REGISTERS,
                     snapshot->in_system_call && is_in_sigreturn(walker, snapshot));
    stack->met_wrong_rule = stack->is_of_fiber = false;
    stack->end = USP_END_DEPTH_LIMIT;
    if (!usp_stack_push(stack, first))
        return false;
    stack->end = USP_END_REGISTER_MISSING;
    if (!usp_register_known(&snapshot->registers, snapshot->arch->sp))
        return false;
    usp_slow_path_init(path, &walker->cache, snapshot, stack);
    return true;
}

static bool is_at_plugin(const struct usp_slow_path *path)
{
    return usp_plugin_owns(path->snapshot->plugin, &path->stack->frames[path->stack->count - 1]);
}

static enum usp_end walk_on(struct usp_slow_path *path, size_t first, struct trail *trail)
{
    struct usp_plugin *plugin = path->snapshot->plugin;
    enum usp_end end = USP_END_NOT_YET;
    while (!end) {
        if (!is_at_plugin(path))
            end = usp_slow_path_doubt(path);
        if (!end)
            end = walk_fast(path, trail);
        if (!end && !is_at_plugin(path))
            end = usp_slow_path_step(path);
        else if (!end && !(end = usp_slow_path_catch_up(path)))
            end = plugin->walk(plugin, path);
        if (USP_UNLIKELY(!usp_end_is_final(end)) && !is_at_plugin(path))
            end = usp_slow_path_reconsider(path, first, end);
    }
    return end;
}

static void walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                 struct usp_stack *stack)
{
    struct trail *trail = prefetch_stack(walker, &snapshot->memory);
    struct usp_slow_path path;
    if (!begin(walker, snapshot, stack, &path))
        return;
    struct usp_plugin *plugin = snapshot->plugin;
    size_t first = path.frame;
    do
        usp_slow_path_finish(&path, walk_on(&path, first, trail));
    while (plugin && plugin->resume && !usp_end_reaches_root(stack->end) &&
           plugin->resume(plugin, &path));
}

/* SVE's vector length is a power of two, and only the right one leads on to the root. */
static void try_vector_lengths(struct usp_walker *walker, struct usp_snapshot snapshot,
                               size_t first, struct usp_stack *stack)
{
    enum {
        FEWEST_GRANULES = 2,
        MOST_GRANULES = 32
    };
    for (unsigned granules = FEWEST_GRANULES; granules <= MOST_GRANULES; granules *= 2) {
        snapshot.registers.vector_granules = (uint8_t)granules;
        stack->count = first;
        walk(walker, &snapshot, stack);
        if (usp_end_reaches_root(stack->end) && !stack->met_wrong_rule)
            return;
    }
    snapshot.registers.vector_granules = 0;
    stack->count = first;
    walk(walker, &snapshot, stack);
}

void usp_walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
              struct usp_stack *stack)
{
    size_t first = stack->count;
    walk(walker, snapshot, stack);
    if (stack->end == USP_END_REGISTER_MISSING && snapshot->arch->has_scalable_vectors &&
        !snapshot->registers.vector_granules)
        try_vector_lengths(walker, *snapshot, first, stack);
}

bool usp_walk_trusts_rule(struct usp_walker *walker, const struct usp_arch *arch,
                          const struct usp_space *space, uint64_t pc)
{
    enum {
        SPACING_BITS = 40
    };
    /* No two registers can be confused, and the result is a new thread's. */
    struct usp_snapshot snapshot = {.arch = arch, .space = space, .registers.pc = pc};
    for (unsigned number = 0; number < arch->register_count; number++)
        usp_register_set(&snapshot.registers, number,
                         (uint64_t)(number ^ arch->result_register) << SPACING_BITS);
    walker->cache.arch = arch;
    struct usp_frame frame = usp_frame_at(arch, pc, USP_VIA_REGISTERS, false);
    struct usp_row row;
    return !usp_is_newborn_thread(&walker->cache, &snapshot) &&
           usp_doubt_record(&walker->cache, &snapshot, &frame, &snapshot.registers, &row) ==
               USP_RECORD_HOLDS;
}

void usp_walk_explained(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                        struct usp_stack *stack, struct usp_walk_step **steps)
{
    struct usp_slow_path path;
    if (!begin(walker, snapshot, stack, &path))
        return;
    size_t first = path.frame;
    enum usp_end end = USP_END_NOT_YET;
    while (!end && USP_TRY_PUT(*steps, (struct usp_walk_step){.registers = path.state.registers})) {
        path.step = &arrlast(*steps);
        size_t frame = path.frame;
        end = usp_slow_path_doubt(&path);
        if (!end && path.frame == frame)
            end = usp_slow_path_step(&path);
        end = usp_slow_path_reconsider(&path, first, end);
        /* It may have gone back by a frame. */
        if (!end && path.frame == frame)
            (void)arrpop(*steps);
    }
    usp_slow_path_finish(&path, end);
}

void usp_walk_check_chain(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                          size_t first, struct usp_stack *stack)
{
    usp_frame_chain_check(&walker->cache, snapshot, first, stack);
}
