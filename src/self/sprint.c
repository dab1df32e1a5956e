/*
 * The loop that takes nearly all frames: usp_step for ordinary stored rules, cut to the bone.
 *
 * Each step would wait for two loads: a return address, and then its rule. But stacks recur, so the
 * walk guesses each frame's size from the last one that passed this way, and only compares it with
 * the rule. The CPU then runs many steps at once. A wrong guess costs time and nothing else, so all
 * threads share the guesses without any care.
 */
#include "self/own_walk.h"
#include "self/readable.h"
#include "self/rule_store.h"

enum {
    STRETCH_BITS = 14,
    STRETCH_LENGTH = 64,
    UNGUESSED = 3, /* the innermost frames say little of which stack this is */
};

#define SAVED_FIELD (USP_BIT(USP_STORE_WAY_SHIFT) - USP_BIT(USP_STORE_OFFSET_BITS))
#define HIGHEST_KEY (USP_BIT(64 - USP_STORE_TAG_SHIFT + USP_STORE_SLOT_BITS) - 1)

typedef const uint64_t __attribute__((may_alias)) word;

/* Sizes in words, of the frames from one with some address and SP onwards. */
static _Alignas(STRETCH_LENGTH) _Atomic uint8_t stretches[1 << STRETCH_BITS][STRETCH_LENGTH];

struct runner {
    uint64_t key;
    uint64_t sp;
    uint64_t fp;
    uint64_t highest_cfa;
    uint64_t address_mask;
    uint32_t salt;
};

/* Threads that run the same code have the same SP within a page. */
USP_INLINE _Atomic uint8_t *stretch_from(const struct runner *at)
{
    uint64_t place = at->key * USP_SMALLEST_PAGE + at->sp % USP_SMALLEST_PAGE;
    return stretches[place * USP_HASH_MULTIPLIER >> (64 - STRETCH_BITS)];
}

/* Zero in each bit where the key's home slot holds an entry for it with these fields. */
USP_INLINE uint64_t differences(const struct runner *at, enum usp_stored_kind kind, uint64_t size)
{
    return usp_store_at(usp_store_home(at->key)) ^ size ^
           usp_store_tag(at->key, 0) << USP_STORE_TAG_SHIFT ^
           ((uint64_t)at->salt << USP_STORE_TAG_SHIFT | (uint64_t)kind << USP_STORE_KIND_SHIFT);
}

USP_UNCHECKED USP_INLINE bool leave_frame(struct runner *at, uint64_t address_of_cfa, uint64_t slot)
{
    if (USP_UNLIKELY(address_of_cfa > at->highest_cfa))
        return false;
    word *cfa = (word *)(uintptr_t)address_of_cfa;
    uint64_t saved_fp = *(cfa - slot);
    __asm__("" : "+r"(saved_fp)); /* or the load would be behind a branch that is hard to predict */
    at->key = USP_HOST_HAS_LINK ? (cfa - slot)[1] & at->address_mask : cfa[-1];
    at->fp = slot ? saved_fp : at->fp;
    at->sp = address_of_cfa;
    return true;
}

/* From index `i`, which is negative, up to 0 or the first wrong guess. Apart, it has registers. */
USP_UNCHECKED __attribute__((noinline)) static ptrdiff_t
follow_guesses(struct runner *runner, const _Atomic uint8_t *guesses, void **found, ptrdiff_t i)
{
    struct runner at = *runner;
    for (; i; i++) {
        uint64_t size = atomic_load_explicit(&guesses[i], memory_order_relaxed);
        uint64_t rest = differences(&at, USP_STORED_FROM_SP, size);
        if (USP_UNLIKELY(rest & ~SAVED_FIELD) || USP_UNLIKELY(at.key > HIGHEST_KEY) ||
            !leave_frame(&at, at.sp + size * USP_HOST_WORD, rest >> USP_STORE_OFFSET_BITS))
            break;
        found[i] = (void *)(uintptr_t)at.key;
    }
    runner->key = at.key;
    runner->sp = at.sp;
    runner->fp = at.fp;
    return i;
}

USP_INLINE bool is_fp_sound(const struct runner *at)
{
    return at->fp >= at->sp && at->fp <= at->highest_cfa;
}

/* Code with frame pointers needs no guess. */
USP_UNCHECKED USP_INLINE bool step_by_record(struct runner *at)
{
    const uint64_t words = 2;
    return differences(at, USP_STORED_FROM_FP, words) == words << USP_STORE_OFFSET_BITS &&
           at->key <= HIGHEST_KEY && is_fp_sound(at) &&
           leave_frame(at, at->fp + words * USP_HOST_WORD, words);
}

USP_UNCHECKED USP_INLINE bool step(struct runner *at)
{
    uint64_t entry = usp_store_find(at->key, at->salt);
    enum usp_stored_kind kind = usp_stored_kind(entry);
    uint64_t size = usp_stored_offset(entry) * USP_HOST_WORD;
    if (USP_HOST_HAS_LINK && kind == USP_STORED_LONE_LINK && at->sp + size <= at->highest_cfa) {
        at->sp += size;
        at->key = *((word *)(uintptr_t)at->sp - usp_stored_saved(entry)) & at->address_mask;
        return true;
    }
    if (kind == USP_STORED_FROM_SP)
        return leave_frame(at, at->sp + size, usp_stored_saved(entry));
    return kind == USP_STORED_FROM_FP && is_fp_sound(at) &&
           leave_frame(at, at->fp + size, usp_stored_saved(entry));
}

/* Returns how many of the `length` frames are left. */
USP_UNCHECKED USP_INLINE ptrdiff_t run_stretch(struct runner *at, void **next, ptrdiff_t length)
{
    _Atomic uint8_t *guesses = stretch_from(at) + length;
    void **end = next + length;
    for (ptrdiff_t i = -length; i;) {
        if (!step_by_record(at)) {
            struct runner ahead = *at; /* so that `at` may stay in registers */
            i = follow_guesses(&ahead, guesses, end, i);
            *at = ahead;
            if (!i || !step(at))
                return -i;
            uint8_t size = (uint8_t)((at->sp - ahead.sp) / USP_HOST_WORD);
            if (size != atomic_load_explicit(&guesses[i], memory_order_relaxed))
                atomic_store_explicit(&guesses[i], size, memory_order_relaxed);
        }
        end[i++] = (void *)(uintptr_t)at->key;
    }
    return 0;
}

USP_UNCHECKED void usp_sprint(struct usp_own_walk *walk)
{
    struct usp_step_state *state = &walk->state;
    if (!state->fp_known || !usp_range_holds(walk->readable, state->sp))
        return;
    struct runner at = {state->pc + !walk->is_return_address, state->sp,           state->fp,
                        walk->readable.end - USP_HOST_WORD,   state->address_mask, walk->salt};
    void **next = walk->next;
    ptrdiff_t left = UNGUESSED;
    for (; left && next < walk->limit && step(&at); left--)
        *next++ = (void *)(uintptr_t)at.key;
    while (!left && next < walk->limit) {
        ptrdiff_t length = USP_MIN(STRETCH_LENGTH, walk->limit - next);
        left = run_stretch(&at, next, length);
        next += length - left;
    }
    if (next == walk->next)
        return;
    walk->next = next;
    walk->is_return_address = true;
    state->pc = at.key;
    state->sp = at.sp;
    state->fp = at.fp;
    state->link_known = false;
}
