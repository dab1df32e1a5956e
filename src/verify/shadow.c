#include "verify/shadow.h"

#include "base/alloc.h"

enum {
    MOST_SUSPENDED = 4096,
    LARGEST_FRAME = 8 << 20
};

void usp_shadow_deinit(struct usp_shadow *shadow)
{
    arrfree(shadow->current.callers);
    USP_EACH (context, shadow->suspended)
        arrfree(context->callers);
    arrfree(shadow->suspended);
    hmfree(shadow->returns);
    *shadow = (struct usp_shadow){0};
}

static struct usp_context copy_of(const struct usp_context *context)
{
    struct usp_context copy = {.open_ended = context->open_ended};
    USP_EACH (caller, context->callers)
        arrput(copy.callers, *caller);
    return copy;
}

void usp_shadow_copy(const struct usp_shadow *shadow, struct usp_shadow *copy)
{
    copy->current = copy_of(&shadow->current);
    USP_EACH (context, shadow->suspended)
        arrput(copy->suspended, copy_of(context));
}

static uint64_t sp_of(const struct usp_arch *arch, const struct usp_registers *registers)
{
    return registers->value[arch->sp];
}

static const struct usp_caller *innermost(const struct usp_context *context)
{
    return arrlenu(context->callers) ? &arrlast(context->callers) : NULL;
}

static void push(struct usp_shadow *shadow, const struct usp_registers *registers, uint64_t pc,
                 bool interrupted)
{
    struct usp_caller caller = {
        .registers = *registers, .interrupted = interrupted, .sp_history = shadow->sp_history};
    caller.registers.pc = pc;
    arrput(shadow->current.callers, caller);
}

static uint64_t link_of(const struct usp_transition *transition)
{
    const struct usp_arch *arch = transition->arch;
    return usp_has_link_register(arch)
               ? usp_without_mode(arch, transition->after->value[arch->link_register])
               : 0;
}

/* The thread is at a function's entry with no call made: takes the return address left for it. */
static void push_planted(struct usp_shadow *shadow, const struct usp_transition *transition,
                         bool interrupted)
{
    const struct usp_arch *arch = transition->arch;
    struct usp_registers registers = {0};
    uint64_t sp = sp_of(arch, transition->after);
    uint64_t pc;
    usp_register_set(&registers, arch->sp, sp + (uint64_t)usp_pushed_by_call(arch));
    if (usp_pushed_by_call(arch))
        usp_memory_read(transition->memory, sp, arch->word_size, &pc);
    else
        pc = link_of(transition);
    push(shadow, &registers, pc, interrupted);
}

/* It holds the interrupted PC, or that of a system call which is to be restarted. */
static uint64_t find_pc_slot(const struct usp_transition *transition, uint64_t trampoline_sp)
{
    const struct usp_arch *arch = transition->arch;
    for (size_t i = 0; i < USP_COUNT(arch->signal_frames); i++) {
        /* Where the offset is 0, the signal's number is yet to be popped. */
        int32_t offset = arch->signal_frames[i].context_offset;
        uint64_t slot = trampoline_sp + (offset ? (uint64_t)offset : arch->word_size) +
                        arch->signal_context[arch->pc];
        uint64_t pc;
        if (usp_memory_read(transition->memory, slot, arch->word_size, &pc) &&
            transition->before->pc - pc <= USP_LONGEST_SYSTEM_CALL)
            return slot;
    }
    return 0;
}

void usp_shadow_enter_handler(struct usp_shadow *shadow, const struct usp_transition *transition)
{
    push(shadow, transition->before, transition->before->pc, true);
    push_planted(shadow, transition, false);
    shadow->sp_history = USP_SP_FOLLOWED;
    struct usp_caller *trampoline = &arrlast(shadow->current.callers);
    trampoline[-1].pc_slot =
        find_pc_slot(transition, sp_of(transition->arch, &trampoline->registers));
}

static void follow_handlers_changes(struct usp_shadow *shadow,
                                    const struct usp_transition *transition)
{
    uint64_t pc;
    USP_EACH (caller, shadow->current.callers)
        if (caller->pc_slot &&
            usp_memory_read(transition->memory, caller->pc_slot, transition->arch->word_size, &pc))
            caller->registers.pc = pc;
}

static void suspend(struct usp_shadow *shadow)
{
    if (arrlenu(shadow->suspended) == MOST_SUSPENDED) {
        arrfree(shadow->suspended[0].callers);
        arrdel(shadow->suspended, 0);
    }
    arrput(shadow->suspended, shadow->current);
    shadow->current = (struct usp_context){0};
}

/* How surely a caller is the frame that the thread has arrived in. */
enum match {
    SAME_SP_AND_PC,
    SAME_SP,   /* a landing pad, or the return from setjmp */
    AROUND_SP, /* the same, in a frame that has grown since */
};

static bool matches(const struct usp_transition *transition, const struct usp_context *context,
                    size_t index, enum match match)
{
    const struct usp_arch *arch = transition->arch;
    const struct usp_caller *caller = &context->callers[index];
    uint64_t sp = sp_of(arch, transition->after);
    uint64_t low = sp_of(arch, &caller->registers);
    if (match != AROUND_SP)
        return low == sp && (match == SAME_SP || caller->registers.pc == transition->after->pc);
    uint64_t high = index ? sp_of(arch, &caller[-1].registers) : 0;
    return sp > low && sp < high && high - low < LARGEST_FRAME && !caller[-1].interrupted;
}

/* Drops the matching caller, which runs again, and all that it called. */
static bool return_into(const struct usp_transition *transition, struct usp_context *context,
                        enum match match)
{
    for (size_t i = 0; i < arrlenu(context->callers); i++) {
        if (matches(transition, context, i, match)) {
            arrsetlen(context->callers, i);
            return true;
        }
    }
    return false;
}

static bool resume_suspended(struct usp_shadow *shadow, const struct usp_transition *transition,
                             enum match match)
{
    for (size_t i = arrlenu(shadow->suspended); i-- > 0;) {
        struct usp_context context = shadow->suspended[i];
        if (return_into(transition, &context, match)) {
            arrdel(shadow->suspended, i);
            suspend(shadow);
            shadow->current = context;
            return true;
        }
    }
    return false;
}

static bool resume(struct usp_shadow *shadow, const struct usp_transition *transition,
                   enum match match)
{
    return return_into(transition, &shadow->current, match) ||
           resume_suspended(shadow, transition, match);
}

/*
 * On x86 setcontext "returns" to a function's entry, where SP is aligned as just after a call.
 * Elsewhere it jumps there, with a link register that no call has set.
 */
static bool starts_context(const struct usp_transition *transition, bool is_return)
{
    enum {
        CALL_SIZE = 4
    };
    const struct usp_arch *arch = transition->arch;
    uint64_t sp = sp_of(arch, transition->after);
    if (!usp_has_link_register(arch))
        return is_return && (sp + arch->word_size) % arch->call_alignment == 0;
    uint64_t link = transition->after->value[arch->link_register];
    uint64_t word;
    struct usp_instruction before;
    if (link_of(transition) == transition->after->pc ||
        !usp_memory_read(transition->memory, link_of(transition) - CALL_SIZE, CALL_SIZE, &word))
        return false;
    arch->decode((struct usp_bytes){(const uint8_t *)&word, CALL_SIZE}, link - CALL_SIZE, &before);
    if (arch->mode_bit && before.flow != USP_FLOW_CALL) /* blx is half as long */
        arch->decode((struct usp_bytes){(const uint8_t *)&word + 2, 2}, link - 2, &before);
    return before.flow != USP_FLOW_CALL;
}

static uint64_t outer_sp(const struct usp_arch *arch, const struct usp_context *context,
                         size_t depth)
{
    return depth ? sp_of(arch, &context->callers[depth - 1].registers) : 0;
}

static void note_return(struct usp_shadow *shadow, const struct usp_transition *transition)
{
    size_t depth = arrlenu(shadow->current.callers);
    struct usp_return landing = {transition->after->pc, sp_of(transition->arch, transition->after),
                                 depth, outer_sp(transition->arch, &shadow->current, depth)};
    hmputs(shadow->returns, landing);
}

static bool returns_again(struct usp_shadow *shadow, const struct usp_transition *transition)
{
    const struct usp_return *earlier = hmgetp_null(shadow->returns, transition->after->pc);
    if (!earlier || earlier->sp != sp_of(transition->arch, transition->after) ||
        earlier->depth > arrlenu(shadow->current.callers) ||
        earlier->outer_sp != outer_sp(transition->arch, &shadow->current, earlier->depth))
        return false;
    arrsetlen(shadow->current.callers, earlier->depth);
    return true;
}

static enum usp_move move_far(struct usp_shadow *shadow, const struct usp_transition *transition,
                              bool is_return)
{
    const struct usp_caller *top = innermost(&shadow->current);
    bool is_fresh = !shadow->current.open_ended && starts_context(transition, is_return);
    /* A new stack may end just where a frame does. On x86 a landing pad can look fresh too. */
    if (resume(shadow, transition, SAME_SP_AND_PC) || returns_again(shadow, transition) ||
        (!(is_fresh && usp_has_link_register(transition->arch)) &&
         resume(shadow, transition, SAME_SP)))
        return USP_MOVE_FAR;
    if (is_return && top && top->registers.pc == transition->after->pc) { /* the stack was moved */
        (void)arrpop(shadow->current.callers);
        return USP_MOVE_LOCAL;
    }
    if (!is_fresh && resume(shadow, transition, AROUND_SP))
        return USP_MOVE_FAR;
    suspend(shadow);
    if (is_fresh)
        push_planted(shadow, transition, false);
    shadow->current.open_ended = !is_fresh;
    return USP_MOVE_FAR;
}

static enum usp_move execute_return(struct usp_shadow *shadow, uint64_t released,
                                    const struct usp_transition *transition)
{
    const struct usp_context *context = &shadow->current;
    size_t count = arrlenu(context->callers);
    if (count && innermost(context)->registers.pc == transition->after->pc &&
        sp_of(transition->arch, &innermost(context)->registers) + released ==
            sp_of(transition->arch, transition->after)) {
        (void)arrpop(shadow->current.callers);
        note_return(shadow, transition);
        return USP_MOVE_LOCAL;
    }
    /* A push and a return make a jump. */
    uint64_t room = count ? sp_of(transition->arch, &innermost(context)->registers) -
                                sp_of(transition->arch, transition->after)
                          : 0;
    if (room && room < LARGEST_FRAME && !shadow->sp_history)
        return USP_MOVE_FAR;
    return move_far(shadow, transition, true);
}

/* Most are a switch or a tail call. */
static enum usp_move execute_indirect_jump(struct usp_shadow *shadow,
                                           const struct usp_transition *transition)
{
    const struct usp_caller *top = innermost(&shadow->current);
    if (shadow->sp_history == USP_SP_FETCHED)
        return move_far(shadow, transition, false);
    if (top) {
        uint64_t room =
            sp_of(transition->arch, &top->registers) - sp_of(transition->arch, transition->after);
        /* With no SP replaced it is the frame's own doing, as in "pop, then jump". */
        if (shadow->sp_history
                ? room - (uint64_t)usp_pushed_by_call(transition->arch) >= LARGEST_FRAME
                : top->registers.pc == transition->after->pc && room == 0)
            return move_far(shadow, transition, false);
    }
    if (shadow->sp_history && (resume_suspended(shadow, transition, SAME_SP_AND_PC) ||
                               resume_suspended(shadow, transition, SAME_SP)))
        return USP_MOVE_FAR;
    return USP_MOVE_WITHIN;
}

/* A handler may have changed the context that it returns to. Go's fake a call there. */
static enum usp_move execute_sigreturn(struct usp_shadow *shadow,
                                       const struct usp_transition *transition)
{
    const struct usp_arch *arch = transition->arch;
    uint64_t old_sp = sp_of(arch, &arrlast(shadow->current.callers).registers);
    uint64_t sp = sp_of(arch, transition->after);
    if (sp != old_sp && sp + (uint64_t)usp_pushed_by_call(arch) != old_sp)
        return move_far(shadow, transition, false);
    (void)arrpop(shadow->current.callers);
    if (sp != old_sp)
        push_planted(shadow, transition, true);
    return USP_MOVE_FAR;
}

static bool replaces_sp(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    for (size_t i = 0; i < USP_MOST_OPERATIONS; i++) {
        const struct usp_operation *operation = &instruction->operations[i];
        if (operation->value == arch->sp &&
            (operation->kind == USP_OP_LOAD || operation->kind == USP_OP_ADD ||
             (operation->kind == USP_OP_SET && operation->base != arch->sp)))
            return true;
    }
    return (instruction->clobbered | instruction->register_list) & USP_BIT(arch->sp);
}

static bool fetches_sp(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    const struct usp_operation *load = &instruction->operations[0];
    return load->kind == USP_OP_LOAD && load->value == arch->sp && load->base != arch->sp &&
           load->base != arch->fp;
}

static bool is_sigreturn(const struct usp_arch *arch, const struct usp_registers *registers)
{
    uint64_t number = registers->value[arch->system_call_register];
    for (size_t i = 0; i < USP_COUNT(arch->signal_frames); i++)
        if (number && number == (uint64_t)arch->signal_frames[i].sigreturn_number)
            return true;
    return false;
}

/* A retpoline's thunk overwrites its return address, so its return is a jump from the caller's
 * frame. */
static bool ends_retpoline_call(const struct usp_caller *top,
                                const struct usp_instruction *instruction,
                                const struct usp_transition *transition)
{
    const struct usp_arch *arch = transition->arch;
    const struct usp_operation *store = &instruction->operations[0];
    uint64_t sp = sp_of(arch, transition->after);
    uint64_t word;
    return top && usp_pushed_by_call(arch) && store->kind == USP_OP_STORE &&
           store->base == arch->sp && !store->offset &&
           sp_of(arch, &top->registers) == sp + arch->word_size &&
           usp_memory_read(transition->memory, sp, arch->word_size, &word) &&
           word != top->registers.pc;
}

enum usp_move usp_shadow_execute(struct usp_shadow *shadow,
                                 const struct usp_instruction *instruction,
                                 const struct usp_transition *transition)
{
    const struct usp_arch *arch = transition->arch;
    const struct usp_registers *before = transition->before;
    const struct usp_caller *top = innermost(&shadow->current);
    enum usp_move move = USP_MOVE_LOCAL;
    uint8_t history = USP_SP_FOLLOWED;
    uint64_t next = before->pc + instruction->length;
    follow_handlers_changes(shadow, transition);
    /* On arm any instruction can have a condition. */
    if (arch->mode_bit && transition->after->pc == next &&
        usp_without_mode(arch, instruction->target) != next && instruction->flow != USP_FLOW_NEXT)
        return USP_MOVE_WITHIN;
    if (instruction->flow == USP_FLOW_CALL) {
        push(shadow, before, next, false);
    } else if (instruction->flow == USP_FLOW_RETURN) {
        move = execute_return(shadow, instruction->released, transition);
    } else if (instruction->flow == USP_FLOW_JUMP && !instruction->target) {
        move = execute_indirect_jump(shadow, transition);
    } else if (instruction->flow == USP_FLOW_SYSTEM_CALL && top && top->interrupted &&
               is_sigreturn(arch, before)) {
        history = top->sp_history;
        move = execute_sigreturn(shadow, transition);
    } else if (ends_retpoline_call(top, instruction, transition)) {
        (void)arrpop(shadow->current.callers);
    } else {
        uint8_t news = fetches_sp(arch, instruction)    ? USP_SP_FETCHED
                       : replaces_sp(arch, instruction) ? USP_SP_REPLACED
                                                        : USP_SP_FOLLOWED;
        shadow->sp_history = USP_MAX(shadow->sp_history, news);
        return USP_MOVE_WITHIN;
    }
    shadow->sp_history = history;
    return move;
}
