#include "engine/ebpf/finish.h"

#include "base/cursor.h"
#include "os/live.h"
#include "process/perf_live.h"

#include <inttypes.h>

enum {
    MOST_DIFFERENCES_NOTED = 3
};

static struct usp_bytes bytes_from(const struct usp_stack_copy *copy, uint64_t address)
{
    struct usp_bytes bytes = {copy->bytes, arrlenu(copy->bytes)};
    uint64_t offset = address - copy->address;
    return offset < bytes.size ? usp_bytes_from(bytes, offset) : (struct usp_bytes){0};
}

static bool read_copies(void *context, uint64_t address, size_t size, void *out)
{
    const struct usp_stack_copy *copies = context;
    for (size_t i = 1; i < arrlenu(copies); i++) {
        struct usp_bytes bytes = bytes_from(&copies[i], address);
        if (bytes.data && bytes.size >= size)
            return memcpy(out, bytes.data, size);
    }
    return false;
}

/* What lies below the red zone is left over from calls that have returned. */
static struct usp_memory memory_of(const struct usp_received_sample *received, uint64_t sp)
{
    if (!received->copies)
        return (struct usp_memory){.stack_address = sp};
    uint64_t start = USP_MAX(sp - USP_BPF_RED_ZONE, received->copies->address);
    return (struct usp_memory){start, bytes_from(received->copies, start), read_copies,
                               received->copies, .reads_only_copies = true};
}

bool usp_registers_of_sample(const struct usp_arch *kernel, const struct usp_bpf_sample *sample,
                             struct usp_thread_registers *registers)
{
    const uint64_t *words =
        (const uint64_t *)(sample + 1) + sample->kernel_frame_count + sample->user_frame_count;
    struct usp_bytes values = {(const uint8_t *)words, sample->register_count * sizeof *words};
    registers->signature_mask = 0;
    registers->arch = usp_registers_from_perf(kernel, sample->is_32_bit, kernel->perf_mask, values,
                                              &registers->values);
    registers->values.thread_pointer = sample->thread_pointer;
    if (registers->arch && registers->arch->mode_bit)
        registers->values.mode = sample->in_thumb_code ? USP_MODE_THUMB : USP_MODE_ARM;
    return registers->arch;
}

void usp_kernel_frames_of_sample(const struct usp_bpf_sample *sample, struct usp_stack *stack)
{
    const uint64_t *words = (const uint64_t *)(sample + 1);
    stack->end = USP_END_NO_USER_STACK;
    for (stack->count = 0; stack->count < sample->kernel_frame_count; stack->count++)
        stack->frames[stack->count] = (struct usp_frame){.address = words[stack->count],
                                                         .via = USP_VIA_KERNEL,
                                                         .is_return_address = stack->count > 0};
}

struct usp_observation usp_observation_of(const struct usp_bpf_sample *sample, const char *event,
                                          const struct usp_stack *stack)
{
    return (struct usp_observation){
        .time_ns = sample->header.time_ns,
        .period = sample->period,
        .pid = sample->pid,
        .tid = sample->tid,
        .comm = sample->comm,
        .event = event,
        .stack = stack,
        .cgroup_id = sample->cgroup_id,
    };
}

/*
 * Another image that no exec accounts for is one that came while the process was out of sight.
 * Linux takes a task's events away as it starts a privileged program, for one.
 */
static void know_mappings(struct usp_finisher *finisher, const struct usp_bpf_sample *sample,
                          struct usp_process *process)
{
    bool is_unknown =
        !process->knows_mappings || (process->image_id && process->image_id != sample->image.id);
    process->lacks_news |= is_unknown && finisher->hears_of_every_task;
    if (is_unknown || (process->lacks_news && process->code_pages != sample->image.code_pages))
        usp_perf_live_read_mappings(finisher->tracker,
                                    (struct usp_task_id){sample->pid, sample->tid});
    process->image_id = sample->image.id;
    process->code_pages = sample->image.code_pages;
}

static struct usp_moment moment_of(const struct usp_received_sample *received)
{
    const struct usp_bpf_sample *sample = &received->sample;
    const void *frames = received->words + usp_bpf_words_before_capture(sample);
    return (struct usp_moment){.time_ns = sample->header.time_ns,
                               .thread_pointer = sample->thread_pointer,
                               .capture = {frames, sample->captured_count, sample->capture_end}};
}

static void walk(struct usp_finisher *finisher, const struct usp_received_sample *received,
                 const struct usp_thread *thread, struct usp_stack *stack)
{
    struct usp_perf_tracker *tracker = finisher->tracker;
    const struct usp_bpf_sample *sample = &received->sample;
    struct usp_process *process = thread->process;
    struct usp_thread_registers registers;
    stack->end = USP_END_UNSUPPORTED_ARCHITECTURE;
    if (!usp_registers_of_sample(tracker->arch, sample, &registers))
        return;
    const struct usp_arch *arch = registers.arch;
    struct usp_snapshot snapshot = {
        .arch = arch,
        .space = &process->space,
        .registers = registers.values,
        .memory = memory_of(received, registers.values.value[arch->sp]),
        .in_system_call = sample->in_kernel && arch->may_be_in_system_call(&registers.values),
    };
    stack->end = USP_END_NO_USER_STACK;
    if (sample->in_kernel && usp_process_is_in_exec(process, snapshot.registers.pc))
        return;
    process->in_exec = false;
    int32_t tid = sample->tid;
    if (!thread->exit_number)
        usp_live_lend_code(&tid, &snapshot);
    know_mappings(finisher, sample, process);
    struct usp_handover handover = {process, sample, &snapshot, stack, stack->count};
    struct usp_moment moment = moment_of(received);
    usp_runtime_walk(&process->runtime, tracker->walker, &snapshot, &moment, stack);
    if (sample->outcome != USP_BPF_FINISHED)
        usp_supply_for(&finisher->supply, &handover);
}

static bool are_equal(const struct usp_frame *a, const struct usp_frame *b)
{
    return a->address == b->address && a->via == b->via &&
           a->is_return_address == b->is_return_address;
}

static void compare(struct usp_finisher *finisher, const struct usp_received_sample *received,
                    const struct usp_thread *thread)
{
    const struct usp_stack *stack = &finisher->tracker->stack;
    const struct usp_frame *frames = stack->frames + received->sample.kernel_frame_count;
    size_t count = stack->count - received->sample.kernel_frame_count;
    struct usp_stack *other = &finisher->second_opinion;
    other->count = 0;
    walk(finisher, received, thread, other);
    size_t same = 0;
    while (same < count && same < other->count && are_equal(&frames[same], &other->frames[same]))
        same++;
    if (same == other->count && other->end == USP_END_STACK_COPY_SHORT)
        return; /* the kernel could read more than was sent */
    finisher->compared_count++;
    if ((same == count && same == other->count && other->end == stack->end) ||
        finisher->differing_count++ >= MOST_DIFFERENCES_NOTED)
        return;
    USP_AUTO_FREE char *note =
        usp_format("at %" PRIu64 " ns, thread %d's user frame %zu is %#" PRIx64
                   " in the kernel and %#" PRIx64 " in user space, whose stack ends %s",
                   received->sample.header.time_ns, received->sample.tid, same,
                   same < count ? frames[same].address : 0,
                   same < other->count ? other->frames[same].address : 0, usp_end_name(other->end));
    usp_profile_note(usp_collector_profile(finisher->tracker->collector), note);
}

static void add_user_frames(const struct usp_received_sample *received, struct usp_stack *stack)
{
    const uint64_t *words = received->words + received->sample.kernel_frame_count;
    for (size_t i = 0; i < received->sample.user_frame_count; i++)
        stack->frames[stack->count++] = (struct usp_frame){
            .address = words[i] % USP_BIT(USP_BPF_FRAME_VIA_SHIFT),
            .via = (uint8_t)(words[i] % USP_BIT(USP_BPF_FRAME_RETURN_SHIFT) >>
                             USP_BPF_FRAME_VIA_SHIFT),
            .is_return_address = words[i] >> USP_BPF_FRAME_RETURN_SHIFT,
        };
    stack->end = USP_END_ROOT;
}

enum usp_unwound_in usp_finish_sample(struct usp_finisher *finisher,
                                      const struct usp_received_sample *received,
                                      struct usp_thread *thread)
{
    const struct usp_bpf_sample *sample = &received->sample;
    struct usp_stack *stack = &finisher->tracker->stack;
    finisher->outcomes[sample->outcome]++;
    finisher->cut_count += sample->copy_is_cut && sample->outcome != USP_BPF_FINISHED;
    usp_kernel_frames_of_sample(sample, stack);
    struct usp_runtime *runtime = &thread->process->runtime;
    usp_live_lend_process((struct usp_task_id){sample->pid, sample->tid}, runtime);
    if (sample->outcome == USP_BPF_FINISHED) {
        add_user_frames(received, stack);
        usp_supply_cut_stale(thread->process, sample->kernel_frame_count, stack);
        if (sample->register_count && stack->end == USP_END_ROOT)
            compare(finisher, received, thread);
    } else if (sample->register_count) {
        walk(finisher, received, thread, stack);
    }
    struct usp_moment moment = moment_of(received);
    usp_runtime_merge(runtime, &moment, sample->kernel_frame_count, stack);
    if (runtime->config && sample->capture_end == USP_CAPTURE_NOT_TAKEN)
        usp_supply_config(&finisher->supply, thread->process, sample);
    return sample->outcome == USP_BPF_FINISHED ? USP_UNWOUND_IN_KERNEL : USP_UNWOUND_IN_USER_SPACE;
}
