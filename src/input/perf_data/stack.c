#include "input/perf_data/stack.h"

#include "os/live.h"

/* Appends one part of the call chain. Markers in it say whose addresses follow. */
static void add_chain(const struct usp_perf_sample *sample, bool in_kernel, uint64_t wanted,
                      struct usp_stack *stack)
{
    struct usp_cursor chain = usp_cursor_over(sample->call_chain);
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

static bool lacks_user_stack(const struct usp_perf_context *context,
                             const struct usp_snapshot *snapshot)
{
    /* A task that makes a system call has used its stack. If that is unreadable, it is gone. */
    if (!snapshot->memory.stack.size && context->attr->sample_stack_user &&
        (context->thread->exit_number ||
         snapshot->arch->may_be_in_system_call(&snapshot->registers)))
        return true;
    return usp_process_is_in_exec(context->thread->process, snapshot->registers.pc);
}

/* Without the ABI, which comes only with registers, the PC's file tells it. */
static const struct usp_arch *arch_of_task(const struct usp_perf_context *context,
                                           const struct usp_perf_sample *sample, uint64_t pc)
{
    if (sample->abi != PERF_SAMPLE_REGS_ABI_NONE)
        return usp_arch_of_task(context->arch, sample->abi == PERF_SAMPLE_REGS_ABI_32);
    const struct usp_mapping *mapping = usp_space_find(&context->thread->process->space, pc);
    return mapping && usp_module_open(mapping->module) ? mapping->module->object->arch
                                                       : context->arch;
}

static bool read_registers(const struct usp_perf_context *context,
                           const struct usp_perf_sample *sample, struct usp_snapshot *snapshot)
{
    return usp_registers_from_perf(context->arch, sample->abi == PERF_SAMPLE_REGS_ABI_32,
                                   context->attr->sample_regs_user, sample->registers,
                                   &snapshot->registers);
}

static void unwind_copy(const struct usp_perf_context *context,
                        const struct usp_perf_sample *sample, bool in_kernel,
                        struct usp_stack *stack)
{
    const struct usp_arch *arch = arch_of_task(context, sample, 0);
    struct usp_snapshot snapshot = {.arch = arch, .space = &context->thread->process->space};
    if (!arch || !read_registers(context, sample, &snapshot)) {
        stack->end = arch ? USP_END_REGISTER_MISSING : USP_END_UNSUPPORTED_ARCHITECTURE;
        if (in_kernel || !sample->ip)
            return;
        if (!arch)
            return (void)usp_stack_push(
                stack, (struct usp_frame){.address = sample->ip, .via = USP_VIA_REGISTERS});
        snapshot.registers.pc = sample->ip;
    }
    snapshot.memory = (struct usp_memory){.stack_address = snapshot.registers.value[arch->sp],
                                          .stack = sample->stack};
    int32_t tid = sample->tid;
    if (context->live && !context->thread->exit_number)
        usp_live_lend_code(&tid, &snapshot);
    snapshot.in_system_call = in_kernel && arch->may_be_in_system_call(&snapshot.registers);
    struct usp_runtime *runtime = &context->thread->process->runtime;
    if (in_kernel && lacks_user_stack(context, &snapshot)) {
        stack->end = USP_END_NO_USER_STACK;
    } else if (context->live) {
        usp_live_lend_process((struct usp_task_id){sample->pid, tid}, runtime);
        struct usp_moment moment = {.time_ns = sample->time_ns, .is_from_perf = true};
        size_t first = stack->count;
        usp_runtime_walk(runtime, context->walker, &snapshot, &moment, stack);
        usp_runtime_merge(runtime, &moment, first, stack);
    } else {
        usp_walk(context->walker, &snapshot, stack);
    }
}

/* Returns false if the sample's call chain has no user part. */
static bool take_user_chain(const struct usp_perf_context *context,
                            const struct usp_perf_sample *sample, bool in_kernel,
                            struct usp_stack *stack)
{
    size_t first = stack->count;
    add_chain(sample, in_kernel, PERF_CONTEXT_USER, stack);
    if (stack->count == first)
        return false;
    if (in_kernel &&
        usp_process_is_in_exec(context->thread->process, stack->frames[first].address)) {
        stack->count = first;
        stack->end = USP_END_NO_USER_STACK;
        return true;
    }
    const struct usp_arch *arch = arch_of_task(context, sample, stack->frames[first].address);
    struct usp_snapshot snapshot = {.arch = arch ? arch : context->arch,
                                    .space = &context->thread->process->space};
    read_registers(context, sample, &snapshot);
    usp_walk_check_chain(context->walker, &snapshot, first, stack);
    return true;
}

/* A copy is of no use without SP. */
static bool has_stack_copy(const struct usp_perf_context *context,
                           const struct usp_perf_sample *sample)
{
    bool is_32_bit = sample->abi == PERF_SAMPLE_REGS_ABI_32;
    const struct usp_arch *arch = usp_arch_of_task(context->arch, is_32_bit);
    return sample->stack.size && arch &&
           (context->attr->sample_regs_user & usp_perf_bits(context->arch, is_32_bit, arch->sp));
}

void usp_perf_stack(const struct usp_perf_context *context, const struct usp_perf_sample *sample,
                    struct usp_stack *stack)
{
    const struct perf_event_attr *attr = context->attr;
    bool in_kernel = context->cpu_mode == PERF_RECORD_MISC_KERNEL;
    stack->count = 0;
    add_chain(sample, in_kernel, PERF_CONTEXT_KERNEL, stack);
    if (in_kernel && !stack->count && sample->ip)
        usp_stack_push(stack, (struct usp_frame){.address = sample->ip, .via = USP_VIA_KERNEL});
    if (context->cpu_mode == PERF_RECORD_MISC_USER)
        context->thread->process->in_exec = false;

    if (!has_stack_copy(context, sample) && take_user_chain(context, sample, in_kernel, stack))
        return;
    if (sample->abi != PERF_SAMPLE_REGS_ABI_NONE)
        return unwind_copy(context, sample, in_kernel, stack);

    bool asked_for_user_stack =
        (attr->sample_type & PERF_SAMPLE_REGS_USER) ||
        ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_user);
    stack->end = in_kernel && (asked_for_user_stack || sample->pid == 0)
                     ? USP_END_NO_USER_STACK
                     : USP_END_STACK_NOT_RECORDED;
    if (!in_kernel && sample->ip)
        usp_stack_push(stack, (struct usp_frame){.address = sample->ip, .via = USP_VIA_REGISTERS});
}
