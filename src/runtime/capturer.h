/* What each runtime's capture.h works with. A capture is taken in steps, as BPF's loops demand. */
#pragma once

#include "runtime/capture.h"

#ifndef USP_CAPTURE_BOUNDED
#define USP_CAPTURE_BOUNDED(value) (value)
#endif

enum {
    USP_VIEW_SIZE = 256,
    USP_TEXT_PRINT_WORDS = 8,
    USP_MEMO_BITS = 5,
    USP_THREAD_HINTS = 4096,
    USP_MOST_CAPTURE_STEPS = 4 * USP_MOST_CAPTURED_FRAMES,
};

struct usp_capturer {
    struct usp_capture_config config;
    uint64_t thread_pointer;
    struct usp_range stack; /* from SP on */
    uint64_t end;           /* enum usp_capture_end */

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
    uint64_t thread_hints[USP_THREAD_HINTS]; /* they outlast a capture, and may be of any process */
    uint64_t text[USP_TEXT_PRINT_WORDS];
    uint8_t view[USP_VIEW_SIZE + sizeof(uint64_t)];
};

/* The kernel and user space each have their own two of these. The first reads all or nothing. */
#ifdef __bpf__
#define USP_CAPTURER_CALL USP_INLINE
#else
#define USP_CAPTURER_CALL
#endif
USP_CAPTURER_CALL bool usp_capturer_fetch(struct usp_capturer *capturer, uint64_t address,
                                          size_t size, void *out);
/* Returns false if there is no room. */
USP_CAPTURER_CALL bool usp_capturer_put(struct usp_capturer *capturer,
                                        struct usp_captured_frame frame);

USP_INLINE void usp_capturer_forget(struct usp_capturer *capturer)
{
    for (size_t i = 0; i < USP_COUNT(capturer->memos); i++)
        capturer->memos[i].address = 0;
    capturer->file_memo.address = 0;
}

USP_INLINE struct usp_memo *usp_capturer_memo(struct usp_capturer *capturer, uint64_t address)
{
    return &capturer->memos[address * USP_HASH_MULTIPLIER >> (64 - USP_MEMO_BITS)];
}

/* 0 if it cannot be read. */
USP_INLINE uint64_t usp_peek(struct usp_capturer *capturer, uint64_t address)
{
    uint64_t word;
    return usp_capturer_fetch(capturer, address, sizeof word, &word) ? word : 0;
}

/* Reads the start of an object, up to and with the word at offset `last`, for usp_viewed. */
USP_INLINE bool usp_view(struct usp_capturer *capturer, uint64_t address, uint64_t last)
{
    size_t size = USP_CAPTURE_BOUNDED(last) % USP_VIEW_SIZE + sizeof(uint64_t);
    return usp_capturer_fetch(capturer, address, size, capturer->view);
}

USP_INLINE uint64_t usp_viewed(const struct usp_capturer *capturer, uint64_t offset)
{
#ifdef __bpf__
    typedef uint64_t word; /* clang would read an unaligned one a byte at a time */
#else
    typedef uint64_t word __attribute__((aligned(1), may_alias));
#endif
    return *(const word *)(capturer->view + USP_CAPTURE_BOUNDED(offset) % USP_VIEW_SIZE);
}

USP_INLINE uint64_t usp_print_with(uint64_t print, uint64_t word)
{
    print = (print ^ word) * USP_HASH_MULTIPLIER;
    return print ^ print >> 32;
}

/* Of a text's size and its last bytes, which is where names and paths differ. */
USP_INLINE uint64_t usp_print_of_text(struct usp_capturer *capturer, struct usp_range text)
{
    const size_t most = USP_TEXT_PRINT_WORDS * sizeof(uint64_t) - 1;
    uint64_t print = text.end - text.start;
    size_t size = USP_CAPTURE_BOUNDED(USP_MIN(print, most)) & most;
    for (size_t i = 0; i < USP_TEXT_PRINT_WORDS; i++)
        capturer->text[i] = 0;
    usp_capturer_fetch(capturer, text.end - size, size, capturer->text);
    for (size_t i = 0; i < USP_TEXT_PRINT_WORDS; i++)
        print = usp_print_with(print, capturer->text[i]);
    return print;
}

/* The same for a table of lines, in which a shift may show only at the start. */
USP_INLINE uint64_t usp_print_of_table(struct usp_capturer *capturer, struct usp_range table)
{
    uint64_t print = usp_print_of_text(capturer, table);
    uint64_t head_end = table.start + sizeof capturer->text - 1;
    return table.end <= head_end
               ? print
               : usp_print_with(
                     print, usp_print_of_text(capturer, (struct usp_range){table.start, head_end}));
}

USP_INLINE bool usp_capturer_add(struct usp_capturer *capturer, uint64_t code, uint64_t flags,
                                 uint32_t fingerprint, uint32_t position)
{
    return usp_capturer_put(capturer,
                            (struct usp_captured_frame){code | flags << USP_CAPTURED_FLAG_SHIFT,
                                                        fingerprint, position});
}

/* For a step to return. */
USP_INLINE bool usp_capturer_finish(struct usp_capturer *capturer)
{
    capturer->end = USP_CAPTURE_WHOLE;
    return false;
}
