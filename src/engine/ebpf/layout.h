/*
 * The layout of the pool: the shared memory in which user space gives the BPF program mappings and
 * unwind tables. The pool holds records, each found by its key.
 *
 * A record never moves. Its position is the number of times that the pool has wrapped, followed by
 * its offset. Positions therefore only rise, and all those below one threshold have been evicted.
 */
#pragma once

#include "rule/table.h"
#include "runtime/capture.h"

enum {
    USP_POOL_WAYS = 4,
    USP_POOL_LAP_SHIFT = 32,
    /* The verifier knows only a record's largest size, so the pool is padded by this much. */
    USP_POOL_LARGEST_RECORD = 192 << 10,

    USP_POOL_MOST_MAPPINGS = 4096,
    USP_POOL_MOST_CONFIGS = 4, /* of the runtimes in one process whose frames are captured */
    USP_POOL_WINDOW_BITS = 16,
    USP_POOL_WINDOW_BLOCKS = 1 << (USP_POOL_WINDOW_BITS - USP_TABLE_BLOCK_BITS),
    USP_POOL_LINE_SIZE = 512,
};

/* The positions of the records whose keys hash to this bucket; 0 for an empty way. */
struct usp_pool_bucket {
    uint64_t positions[USP_POOL_WAYS];
};

USP_INLINE uint64_t usp_pool_mix(uint64_t a, uint64_t b)
{
    uint64_t mixed = (a ^ a >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + b;
    mixed = (mixed ^ mixed >> 32) * USP_HASH_MULTIPLIER;
    return mixed ^ mixed >> 32;
}

/*
 * Identifies the code that a process has mapped. It changes with exec, with the reuse of a pid, and
 * with nearly every change of executable mappings.
 */
struct usp_process_image {
    uint64_t id;
    uint64_t code_pages;
    /* These two come from usp_program_of. */
    struct usp_program {
        uint64_t family; /* shared by the process that called exec, and by all that it has forked */
        uint64_t file;   /* the same for each run of one program, and mostly for no other */
    } program;
};

/* The arguments are those of the process's mm_struct, which /proc/PID/stat shows too. */
USP_INLINE struct usp_program usp_program_of(struct usp_range code, uint64_t first_sp)
{
    uint64_t file = usp_pool_mix(1, code.end - code.start);
    return (struct usp_program){usp_pool_mix(usp_pool_mix(file, code.start), first_sp), file};
}

struct usp_pool_mapping {
    struct usp_range addresses;
    uint64_t bias; /* the run-time address less the file's own */
    uint64_t file; /* the same for all equal files */
};

/* A process's file mappings, sorted by address. They are valid while the process has `image`. */
struct usp_pool_space {
    uint64_t key;
    struct usp_process_image image;
    uint64_t address_mask;
    uint64_t origin; /* tells user space which version of the mappings this is */
    uint32_t mapping_count;
    bool has_deep_stacks;   /* the usual copy has been too short for a stack of unknown size */
    bool is_paced;          /* user space polls for its samples: see engine/perf/pace.h */
    bool needs_wakeup;      /* polling has just been too slow for its runtime */
    bool switches_contexts; /* a sample has lacked one: see kernel/saved_contexts.h */
    struct usp_pool_mapping mappings[];
};

/*
 * How to capture the frames of a family's runtimes. Its key is the family, so a child of fork has
 * it from its first instruction. A record of only a key, `file`, says that a program has had some.
 */
struct usp_pool_configs {
    uint64_t key;
    uint64_t count;
    struct usp_capture_config items[USP_POOL_MOST_CONFIGS];
};

/*
 * Set in the `via` of the rule for a function's last byte. A return address just past that byte
 * might not follow a call.
 */
enum {
    USP_POOL_ENDS_FUNCTION = 0x80
};

/* In a window, the `cfa` of a rule that is really a struct usp_pool_switch. */
enum {
    USP_POOL_RULE_SWITCH = USP_RULE_DAMAGED + 1
};

/* A rule that may lead to another stack: CFA = *(*(base + first) + second) + cfa_offset, or less.
 */
struct usp_pool_switch {
    int16_t load_offsets[2];
    int16_t cfa_offset;
    int16_t fp_offset;
    int16_t ra_offset;
    uint8_t
        base; /* a DWARF number. Any but SP and FP is only guessed, for a sample to hand over. */
    uint8_t load_count : 7;
    uint8_t needs_call : 1; /* its row claims to be a signal's, and is not if a call led to it */
    /* These are as in a struct usp_rule. */
    uint8_t cfa;
    uint8_t fp;
    uint8_t ra;
    uint8_t via;
};
_Static_assert(sizeof(struct usp_pool_switch) == sizeof(struct usp_rule) &&
                   offsetof(struct usp_pool_switch, cfa) == offsetof(struct usp_rule, cfa),
               "a switch takes the place of a rule");

/* The compact table for one aligned window of a file's code. Its entries follow its rules. */
struct usp_pool_window {
    uint64_t key;
    uint32_t blocks[USP_POOL_WINDOW_BLOCKS + 1];
    uint32_t rule_count;
    struct usp_rule rules[];
};

/*
 * Facts that the walker learns by decoding instructions, which the kernel cannot do. The first four
 * describe a return to the byte after the marked byte.
 */
enum usp_pool_mark {
    USP_MARK_AFTER_CALL = 1 << 0,
    USP_MARK_SIGNAL_TRAMPOLINE = 1 << 1,
    USP_MARK_CONTEXT_START = 1 << 2,
    USP_MARK_THREAD_END = 1 << 3,
    USP_MARK_HOLDS_BETWEEN_CALLS = 1 << 4, /* see walk/between_calls.h */
};

struct usp_pool_line {
    uint64_t key;
    uint8_t marks[USP_POOL_LINE_SIZE];
};

USP_INLINE uint64_t usp_pool_space_key(int32_t pid)
{
    return usp_pool_mix(0, (uint32_t)pid);
}

USP_INLINE uint64_t usp_pool_window_key(uint64_t file, uint64_t address)
{
    return usp_pool_mix(file, address >> USP_POOL_WINDOW_BITS);
}

USP_INLINE uint64_t usp_pool_line_key(uint64_t file, uint64_t address)
{
    return usp_pool_mix(~file, address / USP_POOL_LINE_SIZE);
}

USP_INLINE struct usp_rule usp_pool_window_rule(const struct usp_pool_window *window,
                                                uint64_t address)
{
    struct usp_table table = {
        .blocks = window->blocks,
        .entries =
            (const uint8_t *)(window->rules + window->rule_count % (2 * USP_TABLE_MAX_RULES)),
        .block_count = USP_POOL_WINDOW_BLOCKS,
    };
    return window->rules[usp_table_lookup(&table, address % USP_BIT(USP_POOL_WINDOW_BITS))];
}

USP_INLINE bool usp_pool_rule_is_plain(const struct usp_rule *rule)
{
    return rule->cfa == USP_RULE_SP || rule->cfa == USP_RULE_FP;
}

USP_INLINE bool usp_pool_rule_is_followed(const struct usp_rule *rule)
{
    return usp_pool_rule_is_plain(rule) || rule->cfa == USP_POOL_RULE_SWITCH;
}

/* Whether `rule` alone, with no mark, lets a walk go on from a return address that it covers. */
USP_INLINE bool usp_pool_rule_suffices(const struct usp_rule *rule)
{
    return usp_pool_rule_is_followed(rule) && !(rule->via & USP_POOL_ENDS_FUNCTION) &&
           !usp_via_is_guess(rule->via);
}
