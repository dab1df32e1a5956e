#include "input/perf_data/decoder.h"

#include "base/prefix.h"
#include "process/unwind.h"

/* A sample, with all that decides how it is unwound. */
struct sample {
    struct usp_perf_sample fields;
    const struct perf_event_attr *attr;
    const struct usp_arch *kernel;
    bool in_kernel;
    struct usp_tasks *tasks;
    struct usp_thread *thread;
};

void usp_perf_decoder_deinit(struct usp_perf_decoder *decoder)
{
    usp_perf_counters_deinit(&decoder->counters);
    free(decoder->kernel_symbol);
    arrfree(decoder->values);
}

/* Appends the `wanted` part of the call chain. PERF_CONTEXT_ markers say where each part starts. */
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

static bool read_registers(const struct sample *sample, struct usp_registers *registers)
{
    return usp_registers_from_perf(sample->kernel, sample->fields.abi == PERF_SAMPLE_REGS_ABI_32,
                                   sample->attr->sample_regs_user, sample->fields.registers,
                                   registers);
}

static const struct usp_stack *unwind_copy(const struct sample *sample)
{
    const struct usp_perf_sample *fields = &sample->fields;
    struct usp_stack *stack = &sample->tasks->stack;
    const struct usp_arch *arch =
        usp_arch_of_task(sample->kernel, fields->abi == PERF_SAMPLE_REGS_ABI_32);
    struct usp_unwind_input input = {
        .first = stack->count,
        .in_kernel = sample->in_kernel,
        .snapshot.arch = arch,
        .moment = {.time_ns = fields->time_ns, .lacks_captures = true}};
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
static const struct usp_stack *unwind_chain(const struct sample *sample, size_t first)
{
    const struct usp_arch *arch =
        usp_arch_of_task(sample->kernel, sample->fields.abi == PERF_SAMPLE_REGS_ABI_32);
    /* A sample has an ABI only if it has registers. Otherwise use that of the file at the PC. */
    if (sample->fields.abi == PERF_SAMPLE_REGS_ABI_NONE) {
        const struct usp_mapping *mapping = usp_space_find(
            &sample->thread->process->space, sample->tasks->stack.frames[first].address);
        arch = mapping && usp_module_open(mapping->module) ? mapping->module->object->arch : NULL;
    }
    struct usp_unwind_input input = {.user_stack = USP_USER_FRAME_POINTERS,
                                     .first = first,
                                     .in_kernel = sample->in_kernel,
                                     .snapshot.arch = arch ?: sample->kernel};
    read_registers(sample, &input.snapshot.registers);
    return usp_unwind_thread(sample->tasks, sample->thread, &input).stack;
}

/* A stack copy is of no use without SP. */
static bool has_stack_copy(const struct sample *sample)
{
    bool is_32_bit = sample->fields.abi == PERF_SAMPLE_REGS_ABI_32;
    const struct usp_arch *arch = usp_arch_of_task(sample->kernel, is_32_bit);
    return sample->fields.stack.size && arch &&
           (sample->attr->sample_regs_user & usp_perf_bits(sample->kernel, is_32_bit, arch->sp));
}

/* A sample may hold a copy of the stack to unwind, a call chain, or only one address. */
static const struct usp_stack *stack_of(const struct sample *sample)
{
    const struct usp_perf_sample *fields = &sample->fields;
    struct usp_stack *stack = &sample->tasks->stack;
    stack->count = 0;
    add_chain(fields, sample->in_kernel, PERF_CONTEXT_KERNEL, stack);
    if (sample->in_kernel && !stack->count && fields->ip)
        usp_stack_push(stack, (struct usp_frame){.address = fields->ip, .via = USP_VIA_KERNEL});

    size_t first = stack->count;
    if (!has_stack_copy(sample))
        add_chain(fields, sample->in_kernel, PERF_CONTEXT_USER, stack);
    if (stack->count > first)
        return unwind_chain(sample, first);
    if (fields->abi != PERF_SAMPLE_REGS_ABI_NONE)
        return unwind_copy(sample);

    uint64_t type = sample->attr->sample_type;
    bool asked_for_user_stack =
        (type & PERF_SAMPLE_REGS_USER) ||
        ((type & PERF_SAMPLE_CALLCHAIN) && !sample->attr->exclude_callchain_user);
    stack->end = sample->in_kernel && (asked_for_user_stack || fields->pid == 0)
                     ? USP_END_NO_USER_STACK
                     : USP_END_STACK_NOT_RECORDED;
    if (!sample->in_kernel && fields->ip)
        usp_stack_push(stack, (struct usp_frame){.address = fields->ip, .via = USP_VIA_REGISTERS});
    return stack;
}

static bool decode_sample(struct usp_perf_decoder *decoder, const struct usp_perf_event *event,
                          struct usp_bytes record)
{
    unsigned cpu_mode = usp_perf_header(record).misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct sample sample = {.attr = &event->attr,
                            .kernel = decoder->arch,
                            .in_kernel = cpu_mode == PERF_RECORD_MISC_KERNEL,
                            .tasks = decoder->tasks};
    const struct usp_perf_sample *fields = &sample.fields;
    if (!usp_perf_parse_sample(&event->attr, record, &sample.fields))
        return false;
    sample.thread =
        usp_tasks_discover(decoder->tasks, (struct usp_task_id){fields->pid, fields->tid});
    if (decoder->leaves_out && decoder->leaves_out(decoder->context, sample.thread->process))
        return true;

    struct usp_value value = {.type.event = event->name,
                              .amount = decoder->fixed_period ?: fields->period};
    decoder->sampled_count += value.amount;
    USP_CLEAR(decoder->values);
    if (!fields->reading_count)
        arrput(decoder->values, value);
    /* A sample of a group has a value for each counter that has increased. */
    for (size_t i = 0; i < fields->reading_count; i++) {
        const struct usp_perf_event *counter =
            usp_perf_counters_advance(&decoder->counters, &event->attr, fields, i, &value.amount);
        if (counter)
            arrput(decoder->values, ((struct usp_value){{.event = counter->name}, value.amount}));
    }
    if (arrlenu(decoder->values))
        usp_collector_add(decoder->tasks->collector, sample.thread,
                          &(struct usp_sample_event){.stack = stack_of(&sample),
                                                     .values = decoder->values,
                                                     .value_count = arrlenu(decoder->values),
                                                     .time_ns = fields->time_ns});
    return true;
}

static bool decode_mapping(struct usp_perf_decoder *decoder, const struct usp_perf_event *event,
                           struct usp_bytes record)
{
    static const char kernel[] = "[kernel.kallsyms]";
    struct usp_mapping_event mapping;
    if (!usp_perf_parse_mapping(record, &mapping))
        return false;
    mapping.time_ns = usp_perf_record_time(&event->attr, record);
    if (usp_starts_with(mapping.identity.path, kernel)) {
        /*
         * perf appends a symbol's name to the path, and gives the symbol's address as the offset.
         */
        free(decoder->kernel_symbol);
        decoder->kernel_symbol = usp_strdup(mapping.identity.path + strlen(kernel));
        decoder->kernel_symbol_address = mapping.offset;
        decoder->kernel_build_id = mapping.identity.build_id;
    } else if (mapping.identity.pid >= 0) {
        usp_tasks_map(decoder->tasks, &mapping);
    }
    return true;
}

static bool decode_comm(struct usp_tasks *tasks, struct usp_cursor *body, uint16_t misc)
{
    struct usp_task_id task;
    usp_read_into(body, sizeof task, &task);
    const char *comm = usp_read_string(body);
    if (body->failed)
        return false;
    usp_tasks_rename(tasks, task, comm);
    if (misc & PERF_RECORD_MISC_COMM_EXEC)
        usp_tasks_exec(tasks, task);
    return true;
}

static bool decode_fork_or_exit(struct usp_tasks *tasks, struct usp_cursor *body,
                                struct perf_event_header header)
{
    struct usp_perf_task_ids ids;
    usp_read_into(body, sizeof ids, &ids);
    struct usp_fork_event fork = {
        .parent = {ids.parent_pid, ids.parent_tid},
        .child = {ids.pid, ids.tid},
        .time_ns = tasks->options.is_live ? usp_read_u64(body) : 0,
        /* perf synthesises a fork for each task that is already running, and flags it. */
        .inherits_mappings = !(header.misc & PERF_RECORD_MISC_FORK_EXEC),
    };
    if (body->failed)
        return false;
    if (header.type == PERF_RECORD_EXIT)
        usp_tasks_exit(tasks, fork.child);
    else
        usp_tasks_fork(tasks, &fork);
    return true;
}

bool usp_perf_decode(struct usp_perf_decoder *decoder, const struct usp_perf_event *event,
                     struct usp_bytes record)
{
    enum {
        MISC_DROPPED_BY_FILTER = 1 << 15
    };
    struct perf_event_header header = usp_perf_header(record);
    struct usp_cursor body = usp_perf_body(record);
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        return decode_sample(decoder, event, record);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return decode_mapping(decoder, event, record);
    case PERF_RECORD_COMM:
        return decode_comm(decoder->tasks, &body, header.misc);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return decode_fork_or_exit(decoder->tasks, &body, header);
    case PERF_RECORD_LOST:
        usp_read_u64(&body); /* the event's id */
        decoder->lost_in_records += usp_read_u64(&body);
        break;
    case PERF_RECORD_THROTTLE:
        usp_collector_profile(decoder->tasks->collector)->throttle_count++;
        break;
    case PERF_RECORD_LOST_SAMPLES:
        if (usp_perf_record_time(&event->attr, record))
            decoder->lost_by_hardware += usp_read_u64(&body);
        else if (!(header.misc & MISC_DROPPED_BY_FILTER))
            decoder->lost_in_totals += usp_read_u64(&body);
        break;
    default:
        break;
    }
    return !body.failed;
}
