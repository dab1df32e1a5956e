#include "walk/fiber_start.h"

#include "base/alloc.h"
#include "rule/step.h"

#include <errno.h>

enum {
    MOST_INSTRUCTIONS = 1024,
    LONGEST_TRAMPOLINE = 24,
    LONGEST_HANDLER = 64,
    LARGEST_TRAMPOLINE = 256, /* in bytes */
    /* How far above the frame other frames are looked for, and how far a thread's root. */
    NEAR = 2 << 10,
    FAR = 32 << 10,
    /* Linux maps nothing within 128 MB of the top of the first stack. */
    GAP_BELOW_FIRST_STACK = 64 << 20,
};

/* What minicoro plants. */
static const uint64_t sentinel = UINT64_C(0xdeaddeaddeaddead);

/*
 * Whether the function makes calls and never returns. A jump to other code counts as a return.
 * `function.start` has the mode bit.
 */
static bool only_calls(const struct usp_snapshot *snapshot, struct usp_range function)
{
    uint64_t address = function.start;
    uint64_t end = function.end;
    bool has_called = false;
    for (unsigned i = 0; i < MOST_INSTRUCTIONS && address < end; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        bool jumps = next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH;
        if (next.flow == USP_FLOW_RETURN || (jumps && !usp_range_holds(function, next.target)))
            return false;
        has_called |= next.flow == USP_FLOW_CALL;
        if (next.data_size && next.flow == USP_FLOW_NEXT) /* arm's constants follow the code */
            end = USP_MIN(end, usp_without_mode(snapshot->arch, address) + next.data_distance);
        address += next.length;
    }
    return has_called && address >= end;
}

/*
 * libucontext's trampoline takes the next context from a register that a callee preserves, or from
 * where that points, and tests it. A function that can be called has nothing in such a register.
 */
static bool inherits_link(const struct usp_snapshot *snapshot, uint64_t address)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t inherited = arch->callee_saved & ~USP_BIT(arch->fp);
    bool has_read = false;
    for (unsigned i = 0; i < LONGEST_TRAMPOLINE; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        const struct usp_operation *read = &next.operations[0];
        if (next.flow != USP_FLOW_NEXT && !next.only_reads_pc)
            return has_read && (next.taken_if_equal || next.taken_if_unequal);
        has_read |= (read->kind == USP_OP_SET || read->kind == USP_OP_LOAD) &&
                    (inherited & USP_BIT(read->base));
        inherited &= ~usp_instruction_may_write(arch, &next);
        address += next.length;
    }
    return false;
}

/* Whether the frame that the return address at `slot` leads into has a caller, by its `rule`. */
static bool has_caller(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                       uint64_t slot, struct usp_rule rule)
{
    const struct usp_arch *arch = snapshot->arch;
    struct usp_step_state state = {.sp = slot + arch->word_size,
                                   .address_mask = usp_snapshot_address_mask(snapshot)};
    state.fp_known =
        usp_memory_read(&snapshot->memory, slot - arch->word_size, arch->word_size, &state.fp);
    /* On aarch64 a frame record is at the bottom of its frame, so only the next one tells SP. */
    if (arch == &usp_arch_aarch64 && rule.cfa == USP_RULE_SP)
        state.sp = state.fp - (uint64_t)((int64_t)rule.cfa_offset + rule.fp_offset);
    if (state.sp - slot > FAR ||
        usp_step(&rule, arch->word_size, &snapshot->memory, &state) != USP_STEPPED)
        return false;
    enum usp_landing landing = usp_rule_cache_landing(cache, snapshot, state.pc, false);
    return landing == USP_LANDING_AFTER_CALL || landing >= USP_LANDING_ENTRY;
}

/* A damaged frame has its callers above it. Other fibers' frames may lie there too, but farther. */
static bool has_frames_above(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                             uint64_t sp)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t mask = usp_snapshot_address_mask(snapshot);
    uint64_t word;
    for (uint64_t slot = sp;
         slot - sp < FAR && usp_memory_read(&snapshot->memory, slot, arch->word_size, &word);
         slot += arch->word_size) {
        word &= mask;
        if (word < USP_SMALLEST_PAGE || !usp_space_find(snapshot->space, word))
            continue;
        enum usp_landing landing = usp_rule_cache_landing(cache, snapshot, word, false);
        const struct usp_cached_rule *here =
            usp_rule_cache_rule(cache, snapshot->space, usp_without_mode(arch, word) - 1);
        if (landing == USP_LANDING_AFTER_CALL && here &&
            (here->rule.ra == USP_RULE_RA_UNDEFINED ||
             (slot - sp < NEAR && has_caller(cache, snapshot, slot, here->rule))))
            return true;
    }
    return false;
}

/* A process's first stack lies far above its libraries, and whatever it maps lies among them. */
static bool is_on_first_stack(const struct usp_space *space, uint64_t sp)
{
    for (size_t i = arrlenu(space->mappings); i--;) {
        const struct usp_mapping *mapping = &space->mappings[i];
        /* A static program is at the other end of the address space, and says nothing. */
        if (mapping->addresses.end <= sp)
            return sp - mapping->addresses.end > GAP_BELOW_FIRST_STACK &&
                   mapping->addresses.end > sp / 2;
        if (mapping->module->identity.path[0] != '[') /* the kernel's own may lie higher */
            return false;
    }
    return false;
}

/* Another thread's stack runs without a hole up to its first frame, just below its own data. */
static bool is_on_thread_stack(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                               uint64_t sp)
{
    uint64_t top = snapshot->registers.thread_pointer;
    uint64_t word;
    if (top - sp > USP_USUAL_THREAD_STACK || top - sp < FAR ||
        !has_frames_above(cache, snapshot, top - FAR))
        return false;
    for (uint64_t page = sp; page < top; page += USP_SMALLEST_PAGE)
        if (!usp_memory_read(&snapshot->memory, page, snapshot->arch->word_size, &word))
            return false;
    return true;
}

/* A copy ends at its limit, which is usually whole pages, or before a page that cannot be read. */
static bool is_copy_cut_before(const struct usp_memory *memory, uint64_t address)
{
    uint64_t end = memory->stack_address + memory->stack.size;
    return !memory->read && end < address &&
           (end % USP_SMALLEST_PAGE || memory->stack.size % USP_SMALLEST_PAGE == 0);
}

enum usp_end usp_end_at_fiber_start(struct usp_rule_cache *cache,
                                    const struct usp_snapshot *snapshot,
                                    const struct usp_frame *frame, const struct usp_row *row,
                                    const struct usp_registers *caller)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t planted = caller->pc;
    uint64_t mask = usp_snapshot_address_mask(snapshot);
    if (planted == (sentinel & (arch->word_size == sizeof(uint32_t) ? UINT32_MAX : mask)))
        return USP_END_ROOT;
    struct usp_range target = usp_function_around(snapshot->space, usp_without_mode(arch, planted));
    if (planted && usp_without_mode(arch, planted) != target.start)
        return USP_END_NOT_YET;
    struct usp_range own = usp_function_around(snapshot->space, usp_frame_instruction(frame));
    target.start = planted;
    bool is_plausible;
    if (!planted) { /* which a guessed row finds in many a wrong place */
        own.start |= usp_frame_code(snapshot, frame, &snapshot->registers) & arch->mode_bit;
        is_plausible = !usp_via_is_guess(row->via) && only_calls(snapshot, own);
    } else if (inherits_link(snapshot, planted) && target.end - planted < LARGEST_TRAMPOLINE &&
               !usp_via_is_guess(row->via)) {
        return USP_END_ROOT;
    } else {
        is_plausible = target.end == own.end || only_calls(snapshot, target);
    }
    uint64_t sp = caller->value[arch->sp];
    if (!is_plausible || usp_range_holds(snapshot->own_stack, sp) ||
        is_on_first_stack(snapshot->space, sp) || has_frames_above(cache, snapshot, sp) ||
        is_on_thread_stack(cache, snapshot, sp))
        return USP_END_NOT_YET;
    return is_copy_cut_before(&snapshot->memory, sp + FAR) ? USP_END_STACK_COPY_SHORT
                                                           : USP_END_ROOT;
}

/* Finds the first call, branch or return that runs from `address` on. */
static uint64_t run_to_transfer(const struct usp_snapshot *snapshot, uint64_t address,
                                struct usp_instruction *next)
{
    for (unsigned i = 0; i < LONGEST_HANDLER; i++) {
        *next = usp_snapshot_instruction(snapshot, address);
        if (next->flow == USP_FLOW_JUMP && next->target)
            address = next->target;
        else if (next->flow == USP_FLOW_NEXT || next->only_reads_pc)
            address += next->length;
        else
            break;
    }
    return address;
}

/* The stack protector's test may come first. */
static bool returns_at_once(const struct usp_snapshot *snapshot, uint64_t address)
{
    struct usp_instruction next;
    address = run_to_transfer(snapshot, address, &next);
    if (next.flow == USP_FLOW_BRANCH)
        run_to_transfer(snapshot, next.taken_if_equal ? next.target : address + next.length, &next);
    return next.flow == USP_FLOW_RETURN;
}

static bool is_leaving_sigsuspend(const struct usp_snapshot *snapshot,
                                  const struct usp_registers *registers)
{
    enum {
        LOAD_AND_CALL = 7 /* mov $NUMBER, %eax; syscall */
    };
    const struct usp_arch *arch = snapshot->arch;
    if (!usp_register_known(registers, arch->result_register) ||
        (int32_t)registers->value[arch->result_register] != -EINTR)
        return false;
    if (arch->system_call_register != arch->result_register)
        return registers->value[arch->system_call_register] == (uint64_t)arch->sigsuspend_number;
    struct usp_operation load =
        usp_snapshot_instruction(snapshot, registers->pc - LOAD_AND_CALL).operations[0];
    return load.kind == USP_OP_CONSTANT && load.offset == arch->sigsuspend_number;
}

bool usp_is_revived_handler(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                            uint64_t sp, const struct usp_registers *interrupted)
{
    bool is_on_same_stack = interrupted->value[snapshot->arch->sp] - sp < FAR;
    if (is_on_same_stack || !is_leaving_sigsuspend(snapshot, interrupted))
        return false;
    struct usp_range function = usp_function_around(snapshot->space, usp_frame_instruction(frame));
    uint64_t address = function.start | frame->mode_bit;
    for (unsigned i = 0; frame->is_return_address && i < LONGEST_HANDLER && address < function.end;
         i++) {
        struct usp_instruction call = usp_snapshot_instruction(snapshot, address);
        address += call.length;
        if (call.flow != USP_FLOW_CALL || call.only_reads_pc || address == frame->address)
            continue;
        struct usp_instruction test;
        uint64_t after_test = run_to_transfer(snapshot, address, &test);
        after_test += test.length;
        if (test.flow != USP_FLOW_BRANCH || !(test.taken_if_equal || test.taken_if_unequal) ||
            !returns_at_once(snapshot, test.taken_if_equal ? test.target : after_test))
            continue;
        struct usp_instruction start;
        uint64_t site =
            run_to_transfer(snapshot, test.taken_if_equal ? after_test : test.target, &start);
        if (site + start.length == frame->address)
            return true;
    }
    return false;
}
