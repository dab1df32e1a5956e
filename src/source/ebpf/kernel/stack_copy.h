/* Sends a thread's stack to user space, in pieces. */
#pragma once

#include "source/ebpf/kernel/walk.h"

enum {
    /* What lies farther above SP says nothing of where its stack ends. */
    LARGEST_STACK = 64 << 20,
    /* Only the first thread's stack has a sure end. Another may lie in the midst of the heap. */
    USUAL_COPY = 256 << 10,
    /* So much of the ring is kept for samples, which still say where the time went. */
    RESERVED_SHARE = 8,
};

struct copy {
    uint64_t start;
    uint64_t time_ns;
    uint64_t cpu;
    uint64_t stops_at_hole;
};

static long send_piece(uint32_t index, const struct copy *copy)
{
    uint64_t room = settings.ring_size - settings.ring_size / RESERVED_SHARE;
    struct usp_bpf_piece *piece = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < room
                                      ? bpf_ringbuf_reserve(&ring, sizeof *piece, 0)
                                      : NULL;
    if (!piece) {
        struct usp_bpf_outbox *outbox = element(&outboxes, copy->cpu);
        if (outbox)
            outbox->counters.cut_copies++;
        return STOP;
    }
    piece->header = (struct usp_bpf_header){copy->time_ns, copy->cpu, USP_BPF_PIECE};
    piece->address = copy->start + (uint64_t)index * USP_BPF_PIECE_SIZE;
    if (!bpf_probe_read_user(piece->bytes, sizeof piece->bytes, (void *)piece->address)) {
        bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
        return GO_ON;
    }
    /* The pages of a large array are not there until they are used. The first may be below SP. */
    bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
    return copy->stops_at_hole && index ? STOP : GO_ON;
}

/* The entry code's frame reaches the argument count, where the first SP pointed. */
USP_INLINE uint64_t first_stack_end(const struct task_struct *task)
{
    return task->mm->start_stack + USP_BPF_RED_ZONE;
}

/* How far above `sp` its stack ends at most, by the things that are known to lie above stacks. */
USP_INLINE uint64_t stack_depth(const struct task_struct *task, uint64_t sp)
{
    uint64_t into_signal_stack = sp - task->sas_ss_sp;
    if (into_signal_stack < task->sas_ss_size)
        return task->sas_ss_size - into_signal_stack;
    return USP_MIN(first_stack_end(task) - sp, thread_pointer(task) - sp);
}

/* Returns where the copy ends. */
__noinline uint64_t send_stack(uint32_t cpu, uint64_t sp)
{
    const struct workspace *work = element(&workspaces, cpu);
    const uint8_t *bytes = element(&pool, 0);
    if (!work || !bytes)
        return 0;
    const struct task_struct *task = bpf_get_current_task_btf();
    const struct usp_pool_space *space = record_at(bytes, work->space_position);
    bool may_be_deep =
        first_stack_end(task) - sp <= LARGEST_STACK || (space && space->has_deep_stacks);
    uint64_t depth = stack_depth(task, sp);
    uint64_t end = sp + USP_MIN(depth, may_be_deep ? USP_BPF_LARGEST_COPY : USUAL_COPY);
    struct copy copy = {
        .start = (sp - USP_BPF_RED_ZONE) / USP_BPF_PIECE_SIZE * USP_BPF_PIECE_SIZE,
        .time_ns = work->sample.header.time_ns,
        .cpu = cpu,
        .stops_at_hole = depth > LARGEST_STACK,
    };
    bpf_loop((end - copy.start + USP_BPF_PIECE_SIZE - 1) / USP_BPF_PIECE_SIZE, send_piece, &copy,
             0);
    return end;
}
