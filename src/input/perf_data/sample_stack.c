#include "input/perf_data/sample_stack.h"

#include "walk/branch_chain.h"

/* Newer than the headers of Linux 6.1. The cookie follows it. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

uint64_t usp_perf_sample_cookie(const struct usp_perf_sample *sample)
{
    struct usp_bytes chain = sample->call_chain;
    return usp_u64_at(chain, chain.size - 2 * sizeof(uint64_t)) == CONTEXT_USER_DEFERRED
               ? usp_u64_at(chain, chain.size - sizeof(uint64_t))
               : 0;
}

/* Appends the `wanted` part of the call chain. PERF_CONTEXT_ markers say where each part starts. */
static void add_chain(struct usp_bytes addresses, bool in_kernel, uint64_t wanted,
                      struct usp_stack *stack)
{
    struct usp_cursor chain = usp_cursor_over(addresses);
    uint64_t owner = in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
    size_t first = stack->count;
    while (usp_cursor_left(&chain)) {
        uint64_t address = usp_read_u64(&chain);
        bool is_caller = stack->count > first;
        enum usp_via via = wanted == PERF_CONTEXT_KERNEL ? USP_VIA_KERNEL
                           : is_caller                   ? USP_VIA_FRAME_POINTER
                                                         : USP_VIA_REGISTERS;
        if (address >= PERF_CONTEXT_MAX)
            owner = address;
        else if (owner == wanted)
            usp_stack_push(
                stack,
                (struct usp_frame){.address = address, .via = via, .is_return_address = is_caller});
    }
}

static bool read_registers(const struct usp_perf_stack_source *sample,
                           struct usp_registers *registers)
{
    return usp_registers_from_perf(sample->kernel, sample->fields.abi == PERF_SAMPLE_REGS_ABI_32,
                                   sample->attr->sample_regs_user, sample->fields.registers,
                                   registers);
}

static const struct usp_stack *unwind_copy(const struct usp_perf_stack_source *sample)
{
    const struct usp_perf_sample *fields = &sample->fields;
    struct usp_stack *stack = &sample->tasks->stack;
    const struct usp_arch *arch =
        usp_arch_of_task(sample->kernel, fields->abi == PERF_SAMPLE_REGS_ABI_32);
    struct usp_unwind_input input = {.first = stack->count,
                                     .in_kernel = sample->in_kernel,
                                     .snapshot.arch = arch,
                                     .moment = {.time_ns = fields->time_ns, .lacks_captures = true},
                                     .event = sample->event};
    struct usp_snapshot *snapshot = &input.snapshot;
    if (!arch || !read_registers(sample, &snapshot->registers)) {
        stack->end = arch ? USP_END_REGISTER_MISSING : USP_END_UNSUPPORTED_ARCHITECTURE;
        if (sample->in_kernel || !fields->ip)
            return stack;
        if (!arch) {
            usp_stack_push(stack,
                           (struct usp_frame){.address = fields->ip, .via = USP_VIA_REGISTERS});
            return stack;
        }
        snapshot->registers.pc = fields->ip;
    }
    /* Whatever kind of branches it holds, the latest tells where the event's return went. */
    if (sample->event.address == snapshot->registers.pc && !sample->event.is_loose &&
        usp_u64_at(fields->branches, offsetof(struct usp_branch, from)) == snapshot->registers.pc)
        snapshot->registers.pc = usp_u64_at(fields->branches, offsetof(struct usp_branch, to));
    struct usp_jit_code_reader listed = {sample->thread->process->jit.dumps, fields->time_ns};
    if (listed.dumps) { /* a live process's own memory takes its place */
        snapshot->read_code = usp_jit_read_code;
        snapshot->code_context = &listed;
    }
    snapshot->memory = (struct usp_memory){.stack_address = snapshot->registers.value[arch->sp],
                                           .stack = fields->stack};
    snapshot->in_system_call =
        sample->in_kernel && arch->may_be_in_system_call(&snapshot->registers);
    /* A task in a system call has used its stack, so an unreadable stack has been unmapped. */
    if (sample->in_kernel && !fields->stack.size && sample->attr->sample_stack_user &&
        (sample->thread->exit_number || snapshot->in_system_call)) {
        stack->end = USP_END_NO_USER_STACK;
        return stack;
    }
    return usp_unwind_thread(sample->tasks, sample->thread, &input).stack;
}

/* The user part of the call chain is already in `tasks->stack`, from index `first` on. */
static const struct usp_stack *unwind_chain(const struct usp_perf_stack_source *sample,
                                            enum usp_user_stack kind, size_t first)
{
    const struct usp_arch *arch =
        usp_arch_of_task(sample->kernel, sample->fields.abi == PERF_SAMPLE_REGS_ABI_32);
    /* A sample has an ABI only if it has registers. Otherwise use that of the file at the PC. */
    if (sample->fields.abi == PERF_SAMPLE_REGS_ABI_NONE) {
        const struct usp_mapping *mapping = usp_space_find(
            &sample->thread->process->space, sample->tasks->stack.frames[first].address);
        arch = mapping && usp_module_open(mapping->module) ? mapping->module->object->arch : NULL;
    }
    struct usp_unwind_input input = {.user_stack = kind,
                                     .first = first,
                                     .in_kernel = sample->in_kernel,
                                     .snapshot.arch = arch ?: sample->kernel,
                                     .event = sample->event,
                                     .branches = sample->fields.branches};
    read_registers(sample, &input.snapshot.registers);
    return usp_unwind_thread(sample->tasks, sample->thread, &input).stack;
}

/* A stack copy is of no use without SP. */
static bool has_stack_copy(const struct usp_perf_stack_source *sample)
{
    bool is_32_bit = sample->fields.abi == PERF_SAMPLE_REGS_ABI_32;
    const struct usp_arch *arch = usp_arch_of_task(sample->kernel, is_32_bit);
    return sample->fields.stack.size && arch &&
           (sample->attr->sample_regs_user & usp_perf_bits(sample->kernel, is_32_bit, arch->sp));
}

/* Leaves only the user's PC. Without one, the function that was called last stands in for it. */
static bool start_branch_chain(const struct usp_perf_stack_source *sample, size_t first)
{
    struct usp_stack *stack = &sample->tasks->stack;
    struct usp_registers registers = {0};
    uint64_t pc = stack->count > first                 ? stack->frames[first].address
                  : read_registers(sample, &registers) ? registers.pc
                  : !sample->in_kernel                 ? sample->fields.ip
                                                       : 0;
    enum usp_via via = pc ? USP_VIA_REGISTERS : USP_VIA_BRANCH_RECORD;
    for (struct usp_cursor entries = usp_cursor_over(sample->fields.branches);
         !pc && usp_cursor_left(&entries);) {
        struct usp_branch branch;
        usp_read_into(&entries, sizeof branch, &branch);
        pc = branch.to >> 63 ? 0 : branch.to;
    }
    stack->count = first;
    return pc && usp_stack_push(stack, (struct usp_frame){.address = pc, .via = via});
}

const struct usp_stack *usp_perf_sample_stack(const struct usp_perf_stack_source *sample)
{
    const struct usp_perf_sample *fields = &sample->fields;
    struct usp_stack *stack = &sample->tasks->stack;
    stack->count = 0;
    /* A precise event may be reported only once its thread has entered the kernel. */
    if (!sample->event.address)
        add_chain(fields->call_chain, sample->in_kernel, PERF_CONTEXT_KERNEL, stack);
    if (sample->in_kernel && !stack->count && fields->ip)
        usp_stack_push(stack, (struct usp_frame){.address = fields->ip, .via = USP_VIA_KERNEL});

    size_t first = stack->count;
    if (!has_stack_copy(sample)) {
        add_chain(fields->call_chain, sample->in_kernel, PERF_CONTEXT_USER, stack);
        add_chain(sample->deferred_chain, false, PERF_CONTEXT_USER, stack);
        if (usp_perf_has_call_stack_branches(sample->attr) && fields->branches.size &&
            start_branch_chain(sample, first))
            return unwind_chain(sample, USP_USER_BRANCH_RECORDS, first);
    }
    if (stack->count > first)
        return unwind_chain(sample, USP_USER_FRAME_POINTERS, first);
    if (fields->abi != PERF_SAMPLE_REGS_ABI_NONE)
        return unwind_copy(sample);

    uint64_t type = sample->attr->sample_type;
    bool asked_for_user_stack =
        (type & PERF_SAMPLE_REGS_USER) ||
        ((type & PERF_SAMPLE_CALLCHAIN) && !sample->attr->exclude_callchain_user &&
         (!usp_perf_sample_cookie(fields) || sample->thread->exit_number ||
          sample->thread->process->in_exec));
    stack->end = sample->in_kernel && (asked_for_user_stack || fields->pid == 0)
                     ? USP_END_NO_USER_STACK
                     : USP_END_STACK_NOT_RECORDED;
    if (!sample->in_kernel && fields->ip)
        usp_stack_push(stack, (struct usp_frame){.address = fields->ip, .via = USP_VIA_REGISTERS});
    return stack;
}
