/*
 * The fast path walks until a rule is beyond it. The slow path then catches up from where it last
 * stood, recovering every register on the way, takes that one step, and hands back.
 */
#include "walk/walker.h"

#include "base/alloc.h"
#include "rule/step.h"
#include "walk/full_step.h"
#include "walk/rule_cache.h"

enum {
    MOST_STACK_SWITCHES = 16,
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

struct walk {
    struct usp_rule_cache *cache;
    struct trail *trail;
    const struct usp_snapshot *snapshot;
    struct usp_stack *stack;
    struct usp_step_state fast; /* at the last frame */
    struct usp_full_state full;
    size_t full_frame; /* the frame that `full` stands at */
    /* The stretches of stack walked so far; the last is still growing. */
    struct usp_range stretches[MOST_STACK_SWITCHES];
    size_t stretch_count;
};

struct usp_walker *usp_walker_create(void)
{
    return USP_NEW(struct usp_walker);
}

void usp_walker_destroy(struct usp_walker *walker)
{
    free(walker);
}

static struct usp_frame *last_frame(const struct walk *walk)
{
    return &walk->stack->frames[walk->stack->count - 1];
}

static struct usp_step_state fast_state_of(const struct usp_arch *arch,
                                           const struct usp_registers *registers)
{
    bool fp_known = usp_register_known(registers, arch->fp);
    return (struct usp_step_state){registers->pc, registers->value[arch->sp],
                                   fp_known ? registers->value[arch->fp] : 0, fp_known};
}

/* Returns USP_END_NOT_YET where it declines. */
static enum usp_end walk_fast(struct walk *walk)
{
    const struct usp_space *space = walk->snapshot->space;
    const struct usp_memory memory = walk->snapshot->memory;
    unsigned word_size = walk->snapshot->arch->word_size;
    struct usp_stack *stack = walk->stack;
    struct usp_step_state state = walk->fast;
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(walk->cache, space, usp_frame_instruction(last_frame(walk)));
    if (!here)
        return USP_END_UNMAPPED_ADDRESS;
    for (;;) {
        enum usp_step_result result = usp_step(&here->rule, word_size, &memory, &state);
        if (USP_UNLIKELY(result != USP_STEPPED)) {
            walk->fast = state;
            if (result == USP_STEP_DECLINED)
                return here->obstacle;
            return result == USP_STEP_ROOT ? USP_END_ROOT
                                           : usp_end_for_unreadable(&memory, UINT64_MAX);
        }
        walk->trail->lines[(state.sp - 1) / LINE_SIZE % TRAIL_LENGTH] = state.sp - 1;
        struct usp_frame caller = {state.pc, here->rule.via, true};
        here = usp_rule_cache_rule(walk->cache, space, usp_frame_instruction(&caller));
        if (USP_UNLIKELY(!here))
            return USP_END_BAD_RETURN_ADDRESS;
        if (USP_UNLIKELY(!usp_stack_push(stack, caller)))
            return USP_END_DEPTH_LIMIT;
    }
}

/* Moves the slow path's registers one frame outwards, and says which row it used. */
static enum usp_end advance_full(struct walk *walk, const struct usp_row **used)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    uint64_t address = usp_frame_instruction(&walk->stack->frames[walk->full_frame++]);
    const struct usp_cached_row *cached = usp_rule_cache_row(walk->cache, snapshot->space, address);
    if (!cached)
        return USP_END_BAD_RULE;
    *used = &cached->row;
    return usp_full_step(snapshot->arch, *used, cached->bias, &snapshot->memory, &walk->full);
}

/*
 * SP normally rises. It may stay where a frame that was not in a call holds its return address in a
 * register, and may fall where the caller is on another stack, but never back into one walked.
 */
static bool makes_progress(struct walk *walk, const struct usp_row *row)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    uint64_t sp = walk->full.registers.value[arch->sp];
    walk->stretches[walk->stretch_count - 1].end = walk->fast.sp + 1;
    if (sp > walk->fast.sp)
        return true;
    if (sp == walk->fast.sp)
        return !last_frame(walk)->is_return_address && !row->signal_frame &&
               row->rules.registers[row->ra].where != USP_AT_CFA;
    bool measured_from_sp = row->rules.cfa.kind == USP_CFA_REGISTER &&
                            row->rules.cfa.number == arch->sp &&
                            row->rules.registers[arch->sp].where == USP_UNSPECIFIED;
    if (measured_from_sp || walk->stretch_count == MOST_STACK_SWITCHES)
        return false;
    for (size_t i = 0; i < walk->stretch_count; i++)
        if (usp_range_holds(walk->stretches[i], sp))
            return false;
    walk->stretches[walk->stretch_count++].start = sp;
    return true;
}

static enum usp_end step_slowly(struct walk *walk)
{
    const struct usp_row *row = NULL;
    do {
        enum usp_end end = advance_full(walk, &row);
        if (end)
            return end;
    } while (walk->full_frame < walk->stack->count);
    if (!makes_progress(walk, row))
        return USP_END_BAD_RULE;

    walk->fast = fast_state_of(walk->snapshot->arch, &walk->full.registers);
    struct usp_frame caller = {walk->fast.pc, row->via, true};
    if (row->signal_frame) {
        /* No call leads to a trampoline, and a signal can strike anywhere, even outside the code.
         */
        last_frame(walk)->is_return_address = false;
        caller = (struct usp_frame){walk->fast.pc, USP_VIA_SIGNAL_FRAME, false};
    } else if (!usp_space_find(walk->snapshot->space, usp_frame_instruction(&caller))) {
        return USP_END_BAD_RETURN_ADDRESS;
    }
    return usp_stack_push(walk->stack, caller) ? USP_END_NOT_YET : USP_END_DEPTH_LIMIT;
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

void usp_walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
              struct usp_stack *stack)
{
    const struct usp_registers *registers = &snapshot->registers;
    stack->end = USP_END_DEPTH_LIMIT;
    if (!usp_stack_push(stack, (struct usp_frame){registers->pc, USP_VIA_REGISTERS, false}))
        return;
    stack->end = USP_END_REGISTER_MISSING;
    if (!usp_register_known(registers, snapshot->arch->sp))
        return;
    struct walk walk = {
        .cache = &walker->cache,
        .trail = prefetch_stack(walker, &snapshot->memory),
        .snapshot = snapshot,
        .stack = stack,
        .fast = fast_state_of(snapshot->arch, registers),
        .full = {.registers = *registers},
        .full_frame = stack->count - 1,
        .stretches = {{.start = registers->value[snapshot->arch->sp]}},
        .stretch_count = 1,
    };
    do {
        stack->end = walk_fast(&walk);
        if (!stack->end)
            stack->end = step_slowly(&walk);
    } while (!stack->end);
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
