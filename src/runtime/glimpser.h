/* What each runtime's glimpse.h works with. A glimpse is taken in steps, as BPF's loops demand. */
#pragma once

#include "runtime/recipe.h"

#ifndef USP_GLIMPSE_BOUNDED
#define USP_GLIMPSE_BOUNDED(value) (value)
#endif

enum {
    USP_VIEW_SIZE = 256,
    USP_TEXT_PRINT_WORDS = 8,
    USP_MEMO_BITS = 5,
    USP_THREAD_HINTS = 4096,
    USP_MOST_GLIMPSE_STEPS = 4 * USP_MOST_GLIMPSED,
};

struct usp_glimpser {
    struct usp_recipe recipe;
    uint64_t thread_pointer;
    struct usp_range stack; /* from SP on */
    uint64_t end;           /* enum usp_glimpse_end */

    /* Where the next step goes on. */
    uint64_t interpreter;
    uint64_t thread;
    uint64_t frame;
    uint64_t frames_end;

    /* Functions recur, and share their file. */
    struct usp_memo {
        uint64_t address;
        uint64_t print;
        uint64_t start; /* of its instructions */
    } memos[1 << USP_MEMO_BITS], file_memo;
    uint64_t thread_hints[USP_THREAD_HINTS]; /* they outlast a glimpse, and may be of any process */
    uint64_t text[USP_TEXT_PRINT_WORDS];
    uint8_t view[USP_VIEW_SIZE + sizeof(uint64_t)];
};

/* The kernel and user space each have their own two of these. The first reads all or nothing. */
#ifdef __bpf__
#define USP_GLIMPSER_CALL USP_INLINE
#else
#define USP_GLIMPSER_CALL
#endif
USP_GLIMPSER_CALL bool usp_glimpser_fetch(struct usp_glimpser *glimpser, uint64_t address,
                                          size_t size, void *out);
/* Returns false if there is no room. */
USP_GLIMPSER_CALL bool usp_glimpser_put(struct usp_glimpser *glimpser, struct usp_glimpsed frame);

USP_INLINE void usp_glimpser_forget(struct usp_glimpser *glimpser)
{
    for (size_t i = 0; i < USP_COUNT(glimpser->memos); i++)
        glimpser->memos[i].address = 0;
    glimpser->file_memo.address = 0;
}

USP_INLINE struct usp_memo *usp_glimpser_memo(struct usp_glimpser *glimpser, uint64_t address)
{
    return &glimpser->memos[address * USP_HASH_MULTIPLIER >> (64 - USP_MEMO_BITS)];
}

/* 0 if it cannot be read. */
USP_INLINE uint64_t usp_peek(struct usp_glimpser *glimpser, uint64_t address)
{
    uint64_t word;
    return usp_glimpser_fetch(glimpser, address, sizeof word, &word) ? word : 0;
}

/* Reads the start of an object, up to and with the word at offset `last`, for usp_viewed. */
USP_INLINE bool usp_view(struct usp_glimpser *glimpser, uint64_t address, uint64_t last)
{
    size_t size = USP_GLIMPSE_BOUNDED(last) % USP_VIEW_SIZE + sizeof(uint64_t);
    return usp_glimpser_fetch(glimpser, address, size, glimpser->view);
}

USP_INLINE uint64_t usp_viewed(const struct usp_glimpser *glimpser, uint64_t offset)
{
#ifdef __bpf__
    typedef uint64_t word; /* clang would read an unaligned one a byte at a time */
#else
    typedef uint64_t word __attribute__((aligned(1), may_alias));
#endif
    return *(const word *)(glimpser->view + USP_GLIMPSE_BOUNDED(offset) % USP_VIEW_SIZE);
}

USP_INLINE uint64_t usp_print_with(uint64_t print, uint64_t word)
{
    print = (print ^ word) * USP_HASH_MULTIPLIER;
    return print ^ print >> 32;
}

/* Of a text's size and its last bytes, which is where names and paths differ. */
USP_INLINE uint64_t usp_print_of_text(struct usp_glimpser *glimpser, struct usp_range text)
{
    const size_t most = USP_TEXT_PRINT_WORDS * sizeof(uint64_t) - 1;
    uint64_t print = text.end - text.start;
    size_t size = USP_GLIMPSE_BOUNDED(USP_MIN(print, most)) & most;
    for (size_t i = 0; i < USP_TEXT_PRINT_WORDS; i++)
        glimpser->text[i] = 0;
    usp_glimpser_fetch(glimpser, text.end - size, size, glimpser->text);
    for (size_t i = 0; i < USP_TEXT_PRINT_WORDS; i++)
        print = usp_print_with(print, glimpser->text[i]);
    return print;
}

/* The same for a table of lines, in which a shift may show only at the start. */
USP_INLINE uint64_t usp_print_of_table(struct usp_glimpser *glimpser, struct usp_range table)
{
    uint64_t print = usp_print_of_text(glimpser, table);
    uint64_t head_end = table.start + sizeof glimpser->text - 1;
    return table.end <= head_end
               ? print
               : usp_print_with(
                     print, usp_print_of_text(glimpser, (struct usp_range){table.start, head_end}));
}

USP_INLINE bool usp_glimpser_add(struct usp_glimpser *glimpser, uint64_t code, uint64_t flags,
                                 uint32_t fingerprint, uint32_t position)
{
    return usp_glimpser_put(glimpser, (struct usp_glimpsed){code | flags << USP_GLIMPSED_FLAG_SHIFT,
                                                            fingerprint, position});
}

/* For a step to return. */
USP_INLINE bool usp_glimpser_finish(struct usp_glimpser *glimpser)
{
    glimpser->end = USP_GLIMPSE_WHOLE;
    return false;
}
