/*
 * Tracks which processes belong to the target. The sampling event runs on every CPU, so that a
 * task's chance of a sample does not depend on how long it lives. This set drops all other tasks.
 */
#pragma once

#include "engine/ebpf/kernel/task.h"

/* A bit for each pid of the recorder's namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint64_t));
} members SEC(".maps");

USP_INLINE bool is_member(uint32_t pid)
{
    const uint64_t *word = element(&members, pid / USP_BPF_MEMBERS_A_WORD);
    return word && (*word & USP_BIT(pid % USP_BPF_MEMBERS_A_WORD));
}

/* Runs before the child does. It sees every fork, so a reused pid loses its old bit. */
SEC("raw_tp/sched_process_fork")
int follow_fork(const struct bpf_raw_tracepoint_args *context)
{
    uint32_t child = pid_of((const void *)context->args[1]);
    bool is_ours = is_member(pid_of((const void *)context->args[0]));
    uint64_t *word = element(&members, child / USP_BPF_MEMBERS_A_WORD);
    uint64_t bit = USP_BIT(child % USP_BPF_MEMBERS_A_WORD);
    if (!word || !child || is_ours == !!(*word & bit))
        return 0;
    if (is_ours)
        __sync_fetch_and_or(word, bit);
    else
        __sync_fetch_and_and(word, ~bit);
    return 0;
}
