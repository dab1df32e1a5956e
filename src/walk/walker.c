/*
 * The fast path walks until a rule is beyond it. The slow path then catches up from where it last
 * stood, recovering every register on the way, takes that one step, and hands back.
 */
#include "walk/walker.h"

#include "base/alloc.h"
#include "rule/step.h"
#include "walk/slow_path.h"

enum {
    TRAILS = 16,
    TRAIL_LENGTH = 128,
    LINE_SIZE = 64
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
    return USP_NEW(struct usp_walker);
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
    struct usp_step_state state = {registers->pc, registers->value[arch->sp],
                                   fp_known ? registers->value[arch->fp] : 0, fp_known};
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(cache, space, usp_frame_instruction(&stack->frames[path->frame]));
    while (here) {
        enum usp_step_result result = usp_step(&here->rule, word_size, &memory, &state);
        if (USP_UNLIKELY(result != USP_STEPPED))
            return result == USP_STEP_DECLINED ? USP_END_NOT_YET
                   : result == USP_STEP_ROOT   ? USP_END_ROOT
                                               : usp_end_for_unreadable(&memory, UINT64_MAX);
        trail->lines[(state.sp - 1) / LINE_SIZE % TRAIL_LENGTH] = state.sp - 1;
        struct usp_frame caller = {state.pc, here->rule.via, true};
        here = usp_rule_cache_rule(cache, space, usp_frame_instruction(&caller));
        if (USP_UNLIKELY(!here ||
                         here->landing > (usp_via_is_guess(caller.via) ? USP_LANDING_AFTER_CALL
                                                                       : USP_LANDING_PRESUMED)))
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
         offset += LINE_SIZE)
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
    struct usp_frame first = {snapshot->registers.pc, USP_VIA_REGISTERS,
                              snapshot->in_system_call && is_in_sigreturn(walker, snapshot)};
    stack->met_wrong_rule = false;
    stack->end = USP_END_DEPTH_LIMIT;
    if (!usp_stack_push(stack, first))
        return false;
    stack->end = USP_END_REGISTER_MISSING;
    if (!usp_register_known(&snapshot->registers, snapshot->arch->sp))
        return false;
    usp_slow_path_init(path, &walker->cache, snapshot, stack);
    return true;
}

void usp_walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
              struct usp_stack *stack)
{
    struct trail *trail = prefetch_stack(walker, &snapshot->memory);
    struct usp_slow_path path;
    if (!begin(walker, snapshot, stack, &path))
        return;
    enum usp_end end = USP_END_NOT_YET;
    while (!end) {
        end = walk_fast(&path, trail);
        if (!end)
            end = usp_slow_path_step(&path);
    }
    usp_slow_path_finish(&path, end);
}

void usp_walk_explained(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                        struct usp_stack *stack, struct usp_walk_step **steps)
{
    struct usp_slow_path path;
    if (!begin(walker, snapshot, stack, &path))
        return;
    enum usp_end end = USP_END_NOT_YET;
    while (!end) {
        arrput(*steps, (struct usp_walk_step){.registers = path.state.registers});
        path.step = &arrlast(*steps);
        end = usp_slow_path_step(&path);
    }
    usp_slow_path_finish(&path, end);
}

void usp_walk_check_chain(struct usp_walker *walker, const struct usp_space *space, size_t first,
                          struct usp_stack *stack)
{
    bool unbroken = true;
    stack->end = USP_END_FRAME_POINTER_CHAIN;
    for (size_t i = first; i < stack->count; i++) {
        const struct usp_cached_rule *here =
            usp_rule_cache_rule(&walker->cache, space, usp_frame_instruction(&stack->frames[i]));
        if (here && here->rule.ra != USP_RULE_RA_UNDEFINED) {
            unbroken &= here->rule.cfa == USP_RULE_FP;
            continue;
        }
        stack->count = here || i == first ? i + 1 : i;
        if (here && unbroken)
            stack->end = USP_END_ROOT;
    }
}
