/*
 * The state and the helpers that each runtime's capture.h uses to read frames. This code is
 * compiled both for BPF and for user space. A capture is a `begin` call followed by `step` calls,
 * because BPF allows only bounded loops.
 */
#pragma once

#include "runtime/capture.h"

#ifndef USP_CAPTURE_BOUNDED
#define USP_CAPTURE_BOUNDED(value) (value)
#endif

enum {
    USP_VIEW_SIZE = 256,
    USP_HASHED_TEXT_WORDS = 8,
    USP_OBJECT_CACHE_BITS = 5,
    USP_THREAD_HINTS = 4096,
    USP_MOST_CAPTURE_STEPS = 4 * USP_MOST_CAPTURED_FRAMES,
};

struct usp_capturer {
    struct usp_capture_config config;
    uint64_t thread_pointer;
    uint64_t sp;
    struct usp_range stack; /* the native stack, from SP upwards */
    uint64_t end;           /* enum usp_capture_end */

    /* Where the next step continues. */
    uint64_t interpreter;
    uint64_t thread;
    uint64_t frame;
    uint64_t frames_end;
    uint64_t cframe;        /* CPython: of the thread state whose frames are being read */
    uint32_t scanned_count; /* of the interpreter's thread states */
    bool has_matched;       /* one of them has the thread's id */
    bool has_found;         /* and has frames */

    /* Hashes that this capture has computed. A stack often repeats functions and files. */
    struct usp_cached_object {
        uint64_t address;
        uint64_t hash;
        uint64_t start;   /* Ruby: the start of the instructions. V8: the SharedFunctionInfo */
        uint64_t context; /* the last that was captured for this code, or 0 */
    } cache[1 << USP_OBJECT_CACHE_BITS], cached_file, cached_method;
    /*
     * Where CPython's thread states were last seen. A hint outlives its capture, and may come from
     * another process.
     */
    uint64_t thread_hints[USP_THREAD_HINTS];
    uint64_t slot_hint; /* where in its TLS block Ruby's context was last seen */
    uint64_t text[USP_HASHED_TEXT_WORDS];
    uint8_t view[USP_VIEW_SIZE + sizeof(uint64_t)];
};

/*
 * The BPF programs and user space each implement the next two functions. usp_capturer_fetch reads
 * all of the bytes, or fails.
 */
#ifdef __bpf__
#define USP_CAPTURER_CALL USP_INLINE
#else
#define USP_CAPTURER_CALL
#endif
USP_CAPTURER_CALL bool usp_capturer_fetch(struct usp_capturer *capturer, uint64_t address,
                                          size_t size, void *out);
/* Appends a frame to the capture. Returns false if there is no room. */
USP_CAPTURER_CALL bool usp_capturer_put(struct usp_capturer *capturer,
                                        struct usp_captured_frame frame);

/* Empties the caches of hashes. */
USP_INLINE void usp_capturer_forget(struct usp_capturer *capturer)
{
    for (size_t i = 0; i < USP_COUNT(capturer->cache); i++)
        capturer->cache[i].address = 0;
    capturer->cached_file.address = capturer->cached_method.address = 0;
}

USP_INLINE uint64_t usp_capturer_cache_index(uint64_t address)
{
    return address * USP_HASH_MULTIPLIER >> (64 - USP_OBJECT_CACHE_BITS);
}

USP_INLINE struct usp_cached_object *usp_capturer_cache_slot(struct usp_capturer *capturer,
                                                             uint64_t address)
{
    return &capturer->cache[usp_capturer_cache_index(address)];
}

/* Reads one word of the process. Returns 0 if it cannot be read. */
USP_INLINE uint64_t usp_peek(struct usp_capturer *capturer, uint64_t address)
{
    uint64_t word;
    return usp_capturer_fetch(capturer, address, sizeof word, &word) ? word : 0;
}

USP_INLINE uint64_t usp_resolve(struct usp_capturer *capturer, struct usp_variable variable)
{
    return variable.is_slot ? usp_peek(capturer, variable.address) : variable.address;
}

/* Returns where the thread has the block. That is garbage if the thread has never used it. */
USP_INLINE uint64_t usp_resolve_tls(struct usp_capturer *capturer,
                                    const struct usp_tls_block *block)
{
    const uint64_t farthest =
        1 << 24; /* from the thread pointer, for a block that is not allocated */
    bool is_descriptor = block->access == USP_TLS_DESCRIPTOR_SLOT;
    uint64_t value = block->access == USP_TLS_AT_OFFSET
                         ? 0
                         : usp_peek(capturer, block->slot + is_descriptor * sizeof(uint64_t));
    /* A descriptor holds an offset, or else points to a module's index and an offset. */
    if (is_descriptor && value + farthest > 2 * farthest)
        value = usp_peek(capturer, value);
    else if (block->access != USP_TLS_MODULE_IN_SLOT)
        return capturer->thread_pointer + value + (uint64_t)(int64_t)block->addend;
    uint64_t dtv =
        usp_peek(capturer, capturer->thread_pointer + (uint64_t)(int64_t)block->dtv_pointer);
    return usp_peek(capturer, dtv + value * block->dtv_entry_size);
}

/*
 * Copies the start of an object into `view`, up to and including the word at offset `last`. The
 * object is then "in view": usp_viewed returns its fields, until the next call of usp_view.
 */
USP_INLINE bool usp_view(struct usp_capturer *capturer, uint64_t address, uint64_t last)
{
    size_t size = USP_CAPTURE_BOUNDED(last) % USP_VIEW_SIZE + sizeof(uint64_t);
    return usp_capturer_fetch(capturer, address, size, capturer->view);
}

USP_INLINE uint64_t usp_viewed(const struct usp_capturer *capturer, uint64_t offset)
{
#ifdef __bpf__
    typedef uint64_t word; /* clang would load an unaligned type byte by byte */
#else
    typedef uint64_t word __attribute__((aligned(1), may_alias));
#endif
    return *(const word *)(capturer->view + USP_CAPTURE_BOUNDED(offset) % USP_VIEW_SIZE);
}

USP_INLINE uint64_t usp_hash_combine(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * USP_HASH_MULTIPLIER;
    return hash ^ hash >> 32;
}

/* Hashes a text's size and its last bytes, which is where names and paths differ. */
USP_INLINE uint64_t usp_hash_remote_text(struct usp_capturer *capturer, struct usp_range text)
{
    const size_t most = USP_HASHED_TEXT_WORDS * sizeof(uint64_t) - 1;
    if (usp_range_holds(capturer->config.file, text.start))
        return text.start;
    uint64_t hash = text.end - text.start;
    size_t size = USP_CAPTURE_BOUNDED(USP_MIN(hash, most)) & most;
    for (size_t i = 0; i < USP_HASHED_TEXT_WORDS; i++)
        capturer->text[i] = 0;
    usp_capturer_fetch(capturer, text.end - size, size, capturer->text);
    for (size_t i = 0; i < USP_HASHED_TEXT_WORDS; i++)
        hash = usp_hash_combine(hash, capturer->text[i]);
    return hash;
}

/* Hashes both ends of a line table, since moving a function may change only the first entries. */
USP_INLINE uint64_t usp_hash_remote_table(struct usp_capturer *capturer, struct usp_range table)
{
    uint64_t hash = usp_hash_remote_text(capturer, table);
    uint64_t head_end = table.start + sizeof capturer->text - 1;
    return table.end <= head_end
               ? hash
               : usp_hash_combine(hash, usp_hash_remote_text(
                                            capturer, (struct usp_range){table.start, head_end}));
}

USP_INLINE bool usp_capturer_add(struct usp_capturer *capturer, uint64_t code, uint64_t flags,
                                 uint32_t fingerprint, uint32_t position)
{
    return usp_capturer_put(capturer,
                            (struct usp_captured_frame){code | flags << USP_CAPTURED_FLAG_SHIFT,
                                                        fingerprint, position});
}

/*
 * Call this before adding a frame whose context differs from that in its code's cache slot. The
 * reader keeps the same slots, so recursion needs the context only once.
 */
USP_INLINE bool usp_capturer_set_context(struct usp_capturer *capturer,
                                         struct usp_cached_object *cached, uint64_t context,
                                         uint64_t word)
{
    cached->context = context;
    return usp_capturer_add(capturer, context % USP_BIT(USP_CAPTURED_FLAG_SHIFT),
                            USP_CAPTURED_IS_CONTEXT, (uint32_t)(word >> 32), (uint32_t)word);
}

/* Marks the capture as complete. Returns false, so a step can return the result to stop. */
USP_INLINE bool usp_capturer_finish(struct usp_capturer *capturer)
{
    capturer->end = USP_CAPTURE_WHOLE;
    return false;
}
