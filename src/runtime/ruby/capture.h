/* Captures the control frames of the fiber that a thread is running. Also compiled for BPF. */
#pragma once

#include "runtime/capturer.h"

enum {
    USP_RUBY_WORD = sizeof(uint64_t),
    USP_RUBY_SLOT_WORDS = 5,                  /* of the smallest object */
    USP_RUBY_DESTINATION = 2 * USP_RUBY_WORD, /* in a struct RMoved */
    USP_RUBY_DEEPEST_BLOCK = 12,              /* one that is nested deeper gets no class */
    USP_RUBY_LINK_TAG = 3,
};

/*
 * Brings an object into view, and returns its current address, or 0 if it has another type. A heap
 * compaction may be under way, so this follows a forwarding address.
 */
USP_INLINE uint64_t usp_ruby_view_object(struct usp_capturer *capturer, uint64_t value,
                                         unsigned type)
{
    const uint64_t last = (uint64_t)(USP_RUBY_SLOT_WORDS - 1) * USP_RUBY_WORD;
    bool is_seen = usp_view(capturer, value, last);
    if (is_seen && (usp_viewed(capturer, 0) & USP_RUBY_T_MASK) == USP_RUBY_T_MOVED) {
        value = usp_viewed(capturer, USP_RUBY_DESTINATION);
        is_seen = usp_view(capturer, value, last);
    }
    return is_seen && (usp_viewed(capturer, 0) & USP_RUBY_T_MASK) == type ? value : 0;
}

USP_INLINE uint64_t usp_ruby_bits(uint64_t flags, uint32_t mask)
{
    return (flags & mask) / (mask & -mask);
}

/* These two return where a string's or an array's contents are; empty for any other type. */
USP_INLINE struct usp_range usp_ruby_text(struct usp_capturer *capturer, uint64_t string)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    string = usp_ruby_view_object(capturer, string, USP_RUBY_T_STRING);
    if (!string)
        return (struct usp_range){0};
    uint64_t flags = usp_viewed(capturer, 0);
    uint64_t start = string + layout->string_embedded;
    uint64_t length = usp_viewed(capturer, layout->string_length);
    if (flags & USP_RUBY_STRING_NOT_EMBEDDED)
        start = usp_viewed(capturer, layout->string_pointer);
    else if (layout->string_length_mask)
        length = usp_ruby_bits(flags, layout->string_length_mask);
    return (struct usp_range){start, start + length};
}

USP_INLINE struct usp_range usp_ruby_items(struct usp_capturer *capturer, uint64_t array)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    array = usp_ruby_view_object(capturer, array, USP_RUBY_T_ARRAY);
    if (!array)
        return (struct usp_range){0};
    uint64_t flags = usp_viewed(capturer, 0);
    bool is_embedded = flags & USP_RUBY_ARRAY_EMBEDDED;
    uint64_t start =
        is_embedded ? array + layout->array_embedded : usp_viewed(capturer, layout->array_pointer);
    uint64_t length = is_embedded ? usp_ruby_bits(flags, layout->array_length_mask)
                                  : usp_viewed(capturer, layout->array_length);
    return (struct usp_range){start, start + length * USP_RUBY_WORD};
}

/* An iseq's path is either a string, or an array of the path and the real path. */
USP_INLINE struct usp_range usp_ruby_path(struct usp_capturer *capturer, uint64_t path)
{
    uint64_t first = usp_ruby_items(capturer, path).start;
    return usp_ruby_text(capturer, first ? usp_peek(capturer, first) : path);
}

USP_INLINE bool usp_ruby_view_body(struct usp_capturer *capturer, uint64_t body)
{
    return usp_view(capturer, body, capturer->config.ruby.layout.body_info_index);
}

/*
 * Hashes the iseq body in view. The hash covers the contents of its strings, because compaction
 * moves them. It leaves out the body's first bytes, because free() overwrites those.
 */
USP_INLINE uint32_t usp_ruby_fingerprint(struct usp_capturer *capturer)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t label = usp_viewed(capturer, layout->body_label);
    uint64_t path = usp_viewed(capturer, layout->body_path);
    uint64_t hash = usp_hash_combine(usp_viewed(capturer, layout->body_instructions),
                                     (uint32_t)usp_viewed(capturer, layout->body_words));
    uint64_t infos = usp_viewed(capturer, layout->body_infos);
    uint64_t size =
        (uint64_t)(uint32_t)usp_viewed(capturer, layout->body_info_count) * layout->info_size;
    hash = usp_hash_combine(
        hash, usp_hash_remote_table(capturer, (struct usp_range){infos, infos + size}));
    struct usp_cached_object *cached = &capturer->cached_file;
    if (cached->address != path)
        cached->hash = usp_hash_remote_text(capturer, usp_ruby_path(capturer, path));
    cached->address = path;
    hash = usp_hash_combine(hash, usp_hash_remote_text(capturer, usp_ruby_text(capturer, label)));
    return (uint32_t)usp_hash_combine(hash, cached->hash);
}

/* Brings a T_IMEMO into view. Returns its own type, or 0 for any other object. */
USP_INLINE uint64_t usp_ruby_view_memo(struct usp_capturer *capturer, uint64_t value)
{
    return usp_ruby_view_object(capturer, value, USP_RUBY_T_IMEMO)
               ? usp_viewed(capturer, 0) >> USP_RUBY_MEMO_SHIFT & USP_RUBY_MEMO_MASK
               : 0;
}

/* Brings the three words into view that end with an environment's flags. */
USP_INLINE bool usp_ruby_view_environment(struct usp_capturer *capturer, uint64_t environment)
{
    const uint64_t below = (uint64_t)-USP_RUBY_METHOD_SLOT * USP_RUBY_WORD;
    return usp_view(capturer, environment - below, below);
}

USP_INLINE uint64_t usp_ruby_viewed_slot(const struct usp_capturer *capturer, int slot)
{
    return usp_viewed(capturer, (uint64_t)(slot - USP_RUBY_METHOD_SLOT) * USP_RUBY_WORD);
}

/* Returns the method slot of the environment in view or, for a block, of the method around it. */
USP_INLINE uint64_t usp_ruby_method_slot(struct usp_capturer *capturer)
{
    for (int depth = 0; depth <= USP_RUBY_DEEPEST_BLOCK; depth++) {
        if (usp_ruby_viewed_slot(capturer, 0) & USP_RUBY_FRAME_IS_LOCAL)
            return usp_ruby_viewed_slot(capturer, USP_RUBY_METHOD_SLOT);
        uint64_t outer = usp_ruby_viewed_slot(capturer, USP_RUBY_OUTER_SLOT);
        if (!usp_ruby_view_environment(capturer, outer & ~(uint64_t)USP_RUBY_LINK_TAG))
            break;
    }
    return 0;
}

/*
 * One iseq can be a method of several classes, so a frame's context is its method entry. The serial
 * number of the definition tells later whether that address still holds the same method.
 */
USP_INLINE bool usp_ruby_capture_context(struct usp_capturer *capturer,
                                         struct usp_cached_object *cached, uint64_t method)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (method == cached->context)
        return true;
    struct usp_cached_object *last =
        &capturer->cached_method; /* a block's method often follows it */
    if (method && method == last->address)
        return usp_capturer_set_context(capturer, cached, method, last->hash);
    uint64_t type = usp_ruby_view_memo(capturer, method);
    if (type == USP_RUBY_MEMO_SPECIALS) {
        method = usp_viewed(capturer, USP_RUBY_SPECIALS_METHOD);
        type = usp_ruby_view_memo(capturer, method);
    }
    if (type != USP_RUBY_MEMO_METHOD)
        return !cached->context || usp_capturer_set_context(capturer, cached, 0, 0);
    uint64_t definition = usp_viewed(capturer, layout->method_definition);
    last->address = method;
    last->hash = usp_peek(capturer, definition + layout->definition_serial);
    return method == cached->context ||
           usp_capturer_set_context(capturer, cached, method, last->hash);
}

/* In place of a fingerprint and a position, it has the address of the method's definition. */
USP_INLINE bool usp_ruby_capture_c_method(struct usp_capturer *capturer, uint64_t method)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (!usp_ruby_view_object(capturer, method, USP_RUBY_T_IMEMO))
        return false;
    uint64_t definition = usp_viewed(capturer, layout->method_definition);
    if (!usp_view(capturer, definition, layout->definition_serial))
        return false;
    uint64_t id = usp_viewed(capturer, layout->definition_id);
    struct usp_cached_object *cached = usp_capturer_cache_slot(capturer, id);
    bool is_known = cached->address == id && cached->context == method;
    cached->address = id;
    return id && id < USP_BIT(USP_CAPTURED_FLAG_SHIFT) &&
           (is_known ||
            usp_capturer_set_context(capturer, cached, method,
                                     usp_viewed(capturer, layout->definition_serial))) &&
           usp_capturer_add(capturer, id, USP_CAPTURED_IS_NATIVE, (uint32_t)(definition >> 32),
                            (uint32_t)definition);
}

/* The frame's environment is in view. */
USP_INLINE bool usp_ruby_capture_iseq(struct usp_capturer *capturer, uint64_t iseq, uint64_t pc,
                                      uint64_t flags)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t method = usp_ruby_method_slot(capturer);
    if (!usp_ruby_view_object(capturer, iseq, USP_RUBY_T_IMEMO))
        return false;
    uint64_t body = usp_viewed(capturer, layout->iseq_body);
    struct usp_cached_object *cached = usp_capturer_cache_slot(capturer, body);
    if (!body || cached->address != body) {
        if (!usp_ruby_view_body(capturer, body))
            return false;
        cached->address = body;
        cached->context = 0;
        cached->start = usp_viewed(capturer, layout->body_instructions);
        cached->hash = usp_ruby_fingerprint(capturer);
    }
    return usp_ruby_capture_context(capturer, cached, method) &&
           usp_capturer_add(capturer, body,
                            flags & USP_RUBY_FRAME_FINISH ? USP_CAPTURED_IS_ENTRY : 0,
                            (uint32_t)cached->hash,
                            (uint32_t)USP_MIN((pc - cached->start) / USP_RUBY_WORD, UINT32_MAX));
}

/*
 * A fiber becomes its thread's a little before the stacks are switched. The stack's bounds are
 * loose: Ruby keeps a fifth in reserve, and a program that embeds it may call it from higher up.
 */
USP_INLINE bool usp_ruby_is_on_own_stack(struct usp_capturer *capturer)
{
    const uint64_t slack = 64 << 10;
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t size = usp_viewed(capturer, layout->context_machine_size);
    return usp_viewed(capturer, layout->context_machine_start) + slack - capturer->sp <=
           size + size / 4 + slack;
}

/*
 * A context and its thread point to each other, from 3.2 by the same offset, and each has a slot.
 * Only the context has a frame within a VM stack.
 */
USP_INLINE bool usp_ruby_view_context(struct usp_capturer *capturer, uint64_t context)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (!usp_view(capturer, context, layout->context_machine_size))
        return false;
    uint64_t words = usp_viewed(capturer, layout->context_stack_words);
    uint64_t offset =
        usp_viewed(capturer, layout->context_frame) - usp_viewed(capturer, layout->context_stack);
    uint64_t thread = usp_viewed(capturer, layout->context_thread);
    return words <= UINT32_MAX && offset <= words * USP_RUBY_WORD &&
           usp_peek(capturer, thread + layout->thread_context) == context;
}

/* Starts on the frames if the next word of the TLS block is a context that its thread runs. */
USP_INLINE bool usp_ruby_try_slot(struct usp_capturer *capturer)
{
    const struct usp_ruby_config *config = &capturer->config.ruby;
    const struct usp_ruby_layout *layout = &config->layout;
    uint64_t index = (capturer->slot_hint + capturer->thread--) % USP_MAX(config->slot_count, 1);
    uint64_t context =
        usp_peek(capturer, capturer->interpreter + (config->first_slot + index) * USP_RUBY_WORD);
    if (!context || !usp_ruby_view_context(capturer, context))
        return true;
    capturer->slot_hint = index;
    capturer->thread = 0;
    capturer->frame = usp_viewed(capturer, layout->context_frame);
    capturer->frames_end = usp_viewed(capturer, layout->context_stack) +
                           usp_viewed(capturer, layout->context_stack_words) * USP_RUBY_WORD;
    return usp_ruby_is_on_own_stack(capturer);
}

/* `interpreter` is the TLS block, and `thread` the number of its words that are left to try. */
USP_INLINE bool usp_ruby_capture_begin(struct usp_capturer *capturer)
{
    capturer->interpreter = usp_resolve_tls(capturer, &capturer->config.ruby.tls);
    capturer->thread = capturer->config.ruby.slot_count;
    capturer->frame = 0;
    return capturer->thread_pointer;
}

USP_INLINE bool usp_ruby_capture_step(struct usp_capturer *capturer)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (capturer->thread)
        return usp_ruby_try_slot(capturer);
    if (!capturer->frame || capturer->frame >= capturer->frames_end)
        return usp_capturer_finish(capturer);
    if (!usp_view(capturer, capturer->frame, layout->frame_environment))
        return false;
    capturer->frame += layout->frame_size;
    uint64_t pc = usp_viewed(capturer, layout->frame_pc);
    uint64_t iseq = usp_viewed(capturer, layout->frame_iseq);
    uint64_t environment = usp_viewed(capturer, layout->frame_environment);
    if (!usp_ruby_view_environment(capturer, environment))
        return false;
    uint64_t flags = usp_ruby_viewed_slot(capturer, 0);
    uint64_t type = flags & USP_RUBY_FRAME_TYPE_MASK;
    if (type == USP_RUBY_FRAME_CFUNC)
        return usp_ruby_capture_c_method(capturer,
                                         usp_ruby_viewed_slot(capturer, USP_RUBY_METHOD_SLOT));
    if (type == USP_RUBY_FRAME_DUMMY || (flags & USP_RUBY_FRAME_OF_C) ||
        (!pc && (flags & USP_RUBY_FRAME_FINISH)))
        return true;
    return usp_ruby_capture_iseq(capturer, iseq, pc, flags);
}
