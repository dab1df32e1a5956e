/* The program's maps and globals. User space sets their sizes. */
#pragma once

/* The compiler may not move or merge a check of `value` that the verifier has to see. */
#define OPAQUE(value)                                                                              \
    ({                                                                                             \
        uint64_t opaque_ = (value);                                                                \
        __asm__ volatile("" : "+r"(opaque_));                                                      \
        opaque_;                                                                                   \
    })
#define USP_TABLE_BOUNDED(index) (OPAQUE(index) % USP_TABLE_MOST_BOUNDED)
#define USP_CAPTURE_BOUNDED(value) OPAQUE(value)

#include "engine/ebpf/messages.h"
#include "runtime/capturer.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum {
    CACHED_RULE_BITS = 12,
    TRAIL_LENGTH = 64,
    BLOCK_SIZE = 4096,
    SAVED_WORDS = 36, /* of struct pt_regs */
    /* A capture of the most frames also takes the room that the user's leave. */
    SAMPLE_WORDS = USP_BPF_MOST_KERNEL_FRAMES + USP_BPF_MOST_USER_FRAMES + USP_BPF_MOST_REGISTERS +
                   USP_MOST_CAPTURED_FRAMES + USP_POOL_MOST_CONFIGS * USP_BPF_CAPTURED_WORDS,
};

/* How to leave a frame, as far as its address tells. */
struct cached_rule {
    uint64_t tag;
    struct usp_rule rule;
    uint64_t marks;
};

/* What was last read of the user's stack. */
struct usp_memory {
    uint64_t start;
    uint64_t size;
    uint8_t block[BLOCK_SIZE + sizeof(uint64_t)] __attribute__((aligned(USP_CACHE_LINE)));
};

/* How far a copy of the stack has got. */
struct copying {
    uint64_t address;
    uint32_t hole_length; /* in pieces */
    uint32_t longest_hole;
};

/* All that changes is kept here, where the verifier does not follow its values. */
struct workspace {
    struct usp_step_state state;
    uint64_t space_position;
    /* Of the lookup under way. */
    uint64_t file;
    uint64_t file_address;
    uint64_t oldest_used; /* of the positions that it has read */

    struct copying copying;
    uint64_t fence;
    uint64_t interrupted_sp;   /* after the last signal frame, or 0 */
    uint32_t unannounced_size; /* in the ring, since this CPU last woke user space */
    uint64_t announced_words;  /* of its outbox */
    uint32_t word_count;
    uint32_t trail_length;
    uint8_t via; /* of the frame that `state` is of */
    bool is_return_address;
    bool needs_call;
    uint16_t trail[TRAIL_LENGTH]; /* the cache's slots that the last walks used */
    uint64_t saved[SAVED_WORDS];
    struct usp_capturer capturer;
    struct usp_memory memory;
    struct usp_bpf_sample sample;
    uint64_t words[SAMPLE_WORDS];
    struct cached_rule cache[1 << CACHED_RULE_BITS] __attribute__((aligned(USP_CACHE_LINE)));
};

const volatile struct usp_bpf_settings settings = {0};
volatile uint64_t oldest_position = 0;
volatile uint64_t target_cgroup_id = 0;

/* Arrays by CPU, since a per-CPU map can be neither this large nor mapped. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* only so that it is aligned */
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct workspace));
} workspaces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct usp_bpf_outbox));
} outboxes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct usp_pool_bucket));
} buckets SEC(".maps");

/* One element, as large as the pool. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
    __uint(max_entries, 1);
} pool SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

USP_INLINE void *element(void *map, uint32_t index)
{
    return bpf_map_lookup_elem(map, &index);
}
