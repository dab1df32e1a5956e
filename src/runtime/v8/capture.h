/*
 * Scans the stack for anything that looks like a JavaScript frame, and records its function and its
 * distance from SP in words. The walk later decides which are real frames. This is also compiled
 * for BPF.
 */
#pragma once

#include "runtime/capturer.h"

enum {
    USP_V8_LARGEST_FRAME = 1 << 20,
    USP_V8_STRING_HASH = 8,
};

USP_INLINE bool usp_v8_is_object(uint64_t value)
{
    return value % USP_V8_WORD == USP_V8_HEAP_TAG;
}

/* Hashes a SharedFunctionInfo. The hash survives a move. Returns 0 if the object is unreadable. */
USP_INLINE uint32_t usp_v8_fingerprint(struct usp_capturer *capturer, uint64_t shared)
{
    const struct usp_v8_config *config = &capturer->config.v8;
    uint64_t start = shared - USP_V8_HEAP_TAG;
    int32_t number = (int32_t)(usp_peek(capturer, start + (uint64_t)config->shared_flags) >> 32);
    bool is_builtin = number < 0;
    uint64_t owner = usp_peek(
        capturer, start + (uint64_t)(is_builtin ? config->shared_name : config->shared_script));
    uint64_t field = (uint64_t)(is_builtin ? USP_V8_STRING_HASH : config->script_id);
    uint64_t id = owner ? usp_peek(capturer, owner - USP_V8_HEAP_TAG + field) : 0;
    return owner ? (uint32_t)usp_hash_combine(usp_hash_combine(0, id), (uint32_t)number) | 1 : 0;
}

/* Looks up a JSFunction. The result's `start` is the function's SharedFunctionInfo. */
USP_INLINE const struct usp_cached_object *usp_v8_identify(struct usp_capturer *capturer,
                                                           uint64_t function)
{
    struct usp_cached_object *cached = usp_capturer_cache_slot(capturer, function);
    if (cached->address != function) {
        cached->address = function;
        cached->start = usp_peek(capturer, function - USP_V8_HEAP_TAG +
                                               (uint64_t)capturer->config.v8.function_shared);
        cached->hash =
            usp_v8_is_object(cached->start) ? usp_v8_fingerprint(capturer, cached->start) : 0;
    }
    return cached;
}

USP_INLINE bool usp_v8_capture_begin(struct usp_capturer *capturer)
{
    capturer->frame = capturer->stack.start - USP_V8_FUNCTION_SLOT;
    return capturer->stack.end;
}

/* Advances to the next candidate frame, or by one view if the view has none. */
USP_INLINE bool usp_v8_capture_step(struct usp_capturer *capturer)
{
    uint64_t start = capturer->frame + USP_V8_FUNCTION_SLOT;
    if (capturer->frame >= capturer->stack.end)
        return usp_capturer_finish(capturer);
    capturer->frame = start + USP_VIEW_SIZE;
    if (!usp_view(capturer, start, USP_VIEW_SIZE - USP_V8_WORD))
        return true; /* skip memory that cannot be read */
    uint64_t at = -USP_V8_FUNCTION_SLOT;
    for (; at < USP_VIEW_SIZE; at += USP_V8_WORD)
        if (usp_viewed(capturer, at) - (start + at + 1) < USP_V8_LARGEST_FRAME &&
            usp_v8_is_object(usp_viewed(capturer, at + USP_V8_CONTEXT_SLOT) &
                             usp_viewed(capturer, at + USP_V8_FUNCTION_SLOT)))
            break;
    if (at == USP_VIEW_SIZE)
        return true;
    uint64_t fp = start + USP_CAPTURE_BOUNDED(at);
    capturer->frame = fp + USP_V8_WORD;
    const struct usp_cached_object *cached =
        usp_v8_identify(capturer, usp_viewed(capturer, fp - start + USP_V8_FUNCTION_SLOT));
    return !cached->hash ||
           usp_capturer_add(capturer, cached->start, 0, (uint32_t)cached->hash,
                            (uint32_t)((fp - capturer->stack.start) / USP_V8_WORD));
}
