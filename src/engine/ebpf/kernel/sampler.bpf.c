/* The BPF program. At each sample it unwinds the thread, or hands over its registers and stack. */
#include "engine/ebpf/kernel/capture.h"
#include "engine/ebpf/kernel/exec.h"
#include "engine/ebpf/kernel/go_stacks.h"
#include "engine/ebpf/kernel/members.h"
#include "engine/ebpf/kernel/send.h"

enum {
    DROP_PERF_SAMPLE = 0,
};

char program_license[] SEC("license") = "Dual MIT/GPL";

USP_INLINE void add_registers(const uint64_t *saved, struct usp_bpf_sample *sample, uint64_t *words)
{
    sample->register_count = put_in_perf_order(saved, words);
    sample->is_32_bit = is_32_bit(saved);
    sample->in_thumb_code = is_in_thumb_code(saved);
}

__noinline int hand_over(uint32_t cpu)
{
    struct workspace *work = element(&workspaces, cpu);
    uint64_t count = work ? OPAQUE(work->word_count) : SAMPLE_WORDS;
    if (count > SAMPLE_WORDS - USP_BPF_MOST_REGISTERS)
        return 0;
    struct usp_bpf_sample *sample = &work->sample;
    add_registers(work->saved, sample, work->words + count);
    work->word_count += sample->register_count;
    capture_go_threads(work, cpu);

    uint64_t sp = stack_pointer(work->saved);
    struct usp_range sent = {sp, send_stack(cpu, sp)};
    work->capturer.stack = sent;
    find_interrupted_stack(cpu);
    if (work->interrupted_sp && !usp_range_holds(sent, work->interrupted_sp))
        send_stack(cpu, work->interrupted_sp);
    for (uint32_t i = 0; i < USP_POOL_MOST_CONFIGS && i < work->go_count; i++)
        send_go_stacks(cpu, i);
    return 0;
}

USP_INLINE void add_kernel_stack(struct event *event, struct workspace *work)
{
    long size = work->sample.in_kernel
                    ? bpf_get_stack(event, work->words, USP_BPF_MOST_KERNEL_FRAMES * WORD_SIZE, 0)
                    : 0;
    work->word_count = work->sample.kernel_frame_count = size > 0 ? (uint64_t)size / WORD_SIZE : 0;
}

USP_INLINE void add_user_stack(const struct event *event, struct task_struct *task,
                               struct workspace *work)
{
    struct usp_bpf_sample *sample = &work->sample;
    sample->outcome = USP_BPF_NO_USER_STACK;
    if (!has_user_stack(task))
        return;
    if (sample->in_kernel) {
        bpf_probe_read_kernel(work->saved, KERNEL_WORDS * WORD_SIZE,
                              (void *)bpf_task_pt_regs(task));
    } else {
#pragma unroll
        for (size_t i = 0; i < CONTEXT_WORDS; i++)
            work->saved[i] = ((const volatile uint64_t *)event->interrupted)[i];
    }
    if (!stack_pointer(work->saved)) /* as with io_uring's workers */
        return;
    sample->image = image_of(task);
    sample->thread_pointer = thread_register(task);
    work->interrupted_sp = work->capturer.stack.start = work->capturer.stack.end = 0;
    sample->outcome = walk_user_stack(sample->header.cpu);
    if (sample->outcome == USP_BPF_FINISHED)
        sample->user_frame_count = work->word_count - sample->kernel_frame_count;
    else
        work->word_count = sample->kernel_frame_count;
    if (sample->outcome != USP_BPF_FINISHED || settings.always_hands_over)
        hand_over(sample->header.cpu);
    for (uint32_t i = 0; i < USP_POOL_MOST_CONFIGS; i++)
        if (!take_capture(sample->header.cpu, i))
            break;
}

SEC("perf_event")
int take_sample(struct event *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (settings.samples_waits && !is_about_to_wait(task))
        return DROP_PERF_SAMPLE;
    int32_t pid = pid_of(task);
    if (settings.has_members && !is_member(pid))
        return DROP_PERF_SAMPLE;
    uint64_t time_ns = bpf_ktime_get_ns();
    uint32_t cpu = bpf_get_smp_processor_id();
    struct usp_bpf_outbox *outbox = element(&outboxes, cpu);
    struct workspace *work = element(&workspaces, cpu);
    if (!outbox || !work)
        return DROP_PERF_SAMPLE;
    volatile struct usp_bpf_counters *counts = &outbox->counters;
    counts->busy_since_ns = time_ns;
    struct usp_bpf_sample *sample = &work->sample;
    *sample = (struct usp_bpf_sample){.header = {time_ns, cpu, USP_BPF_SAMPLE},
                                      .period = settings.samples_waits ? task->nvcsw
                                                                       : OPAQUE(event->period)};
    identify(task, sample, pid);
    if (!sample->pid || !sample->tid) {
        counts->outside_namespace += has_user_stack(task);
    } else if (!settings.samples_waits || sample->pid != settings.recorder) {
        sample->in_kernel = is_in_kernel(event->interrupted);
        add_kernel_stack(event, work);
        add_user_stack(event, task, work);
        counts->lost += !send_sample(cpu);
        uint64_t spent_ns = bpf_ktime_get_ns() - time_ns;
        counts->program_ns += spent_ns;
        if (sample->outcome == USP_BPF_FINISHED) {
            counts->finished_frames += sample->kernel_frame_count + sample->user_frame_count;
            counts->finished_ns += spent_ns;
        }
    }
    fence(work);
    counts->busy_since_ns = 0;
    return DROP_PERF_SAMPLE;
}

/* This is not in a workspace, because a sample can interrupt find_sleeper. */
static struct {
    uint64_t saved[SAVED_WORDS];
    struct usp_bpf_sleeper sleeper;
} found;

/* For a waiting thread, writes the sample that it would have given, but without its user stack. */
SEC("iter/task")
int find_sleeper(const struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !is_about_to_wait(task))
        return 0;
    struct usp_bpf_sample *sample = &found.sleeper.sample;
    uint64_t *words = found.sleeper.words;
    *sample = (struct usp_bpf_sample){.header.time_ns = bpf_ktime_get_ns(), .period = task->nvcsw};
    identify(task, sample, pid_of(task));
    long size = bpf_get_task_stack(task, words, USP_BPF_MOST_KERNEL_FRAMES * WORD_SIZE, 0);
    uint64_t count = OPAQUE(size > 0 ? (uint64_t)size / WORD_SIZE : 0);
    if (count > USP_BPF_MOST_KERNEL_FRAMES)
        return 0;
    sample->kernel_frame_count = count;
    sample->thread_pointer = thread_register(task);
    bpf_probe_read_kernel(found.saved, KERNEL_WORDS * WORD_SIZE, (void *)bpf_task_pt_regs(task));
    if (has_user_stack(task) && stack_pointer(found.saved))
        add_registers(found.saved, sample, words + count);
    bpf_seq_write(context->meta->seq, &found.sleeper, sizeof found.sleeper);
    return 0;
}

/* Looks up one address in the kernel's symbol table, which /proc/kallsyms would print whole. */
SEC("syscall")
int name_address(struct usp_bpf_symbol *symbol)
{
    static const char format[] = "%ps";
    uint64_t address = symbol->address;
    uint64_t words[USP_COUNT(symbol->name_words)] = {0};
    bpf_snprintf((char *)words, sizeof words, format, (__u64 *)&address, sizeof address);
#pragma unroll /* the context takes only constant offsets */
    for (size_t i = 0; i < USP_COUNT(words); i++)
        ((volatile uint64_t *)symbol->name_words)[i] = words[i];
    return 0;
}
