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
    WORD = 8,
    STRETCH_BITS = 16,
    STRETCH_LENGTH = 16,
    FIRST_STRETCH_LENGTH = 4, /* the innermost frames say little of which stack this is */
};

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
    return stretches[place * UINT64_C(0x9e3779b97f4a7c15) >> (64 - STRETCH_BITS)];
}

/* Returns `size`, at once if the guess is right. */
USP_INLINE uint64_t anticipate(uint64_t size, _Atomic uint8_t *guess)
{
    uint64_t guessed = atomic_load_explicit(guess, memory_order_relaxed);
    uint64_t unproved = guessed;
    __asm__("" : "+r"(unproved)); /* or the compiler would use `size` for both */
    if (USP_LIKELY(size == guessed))
        return unproved;
    if ((uint8_t)size != guessed)
        atomic_store_explicit(guess, (uint8_t)size, memory_order_relaxed);
    __asm__ volatile(""); /* keeps this a branch */
    return size;
}

/* The kind and the way of an entry that is in its home slot. */
#define AT_HOME(kind) ((uint64_t)(kind) << (USP_STORE_KIND_SHIFT - USP_STORE_WAY_SHIFT))

USP_UNCHECKED USP_INLINE bool step(struct runner *at, _Atomic uint8_t *guess)
{
    uint64_t entry = usp_store_at(usp_store_home(at->key));
    uint64_t head = entry >> USP_STORE_WAY_SHIFT ^
                    usp_store_tag(at->key, at->salt) << (USP_STORE_TAG_SHIFT - USP_STORE_WAY_SHIFT);
    word *base = (word *)(uintptr_t)at->sp;
    if (USP_UNLIKELY(head != AT_HOME(USP_STORED_FROM_SP))) {
        if (head != AT_HOME(USP_STORED_FROM_FP))
            entry = usp_store_find(at->key, at->salt);
        enum usp_stored_kind kind = usp_stored_kind(entry);
        if (kind == USP_STORED_FROM_FP && at->fp >= at->sp && at->fp <= at->highest_cfa)
            base = (word *)(uintptr_t)at->fp;
        else if (kind != USP_STORED_FROM_SP && !(USP_HOST_HAS_LINK && kind == USP_STORED_LONE_LINK))
            return false;
    }
    word *cfa = base + anticipate(usp_stored_offset(entry), guess);
    if (USP_UNLIKELY((uintptr_t)cfa > at->highest_cfa))
        return false;
    word *saved = cfa - usp_stored_saved(entry);
    uint64_t in_slot = *saved;
    if (!USP_HOST_HAS_LINK) {
        at->key = cfa[-1];
        at->fp = saved == cfa ? at->fp : in_slot;
    } else if (usp_stored_kind(entry) == USP_STORED_LONE_LINK) {
        at->key = in_slot & at->address_mask;
    } else {
        at->key = saved[1] & at->address_mask;
        at->fp = in_slot;
    }
    at->sp = (uintptr_t)cfa;
    return true;
}

USP_UNCHECKED void usp_sprint(struct usp_own_walk *walk)
{
    struct usp_step_state *state = &walk->state;
    if (!state->fp_known || !usp_range_holds(walk->readable, state->sp))
        return;
    struct runner at = {state->pc + !walk->is_return_address,
                        state->sp,
                        state->fp,
                        walk->readable.end - WORD,
                        state->address_mask,
                        walk->salt};
    void **next = walk->next;
    void **stretch_end = next;
    for (ptrdiff_t length = FIRST_STRETCH_LENGTH; next == stretch_end && next < walk->limit;
         length = STRETCH_LENGTH) {
        stretch_end = next + USP_MIN(length, walk->limit - next);
        for (_Atomic uint8_t *guess = stretch_from(&at); next < stretch_end && step(&at, guess);
             guess++)
            *next++ = (void *)(uintptr_t)at.key;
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
