/*
 * Captures a thread's Python frames. It searches each interpreter for the states that have the
 * thread's id, newest first, and follows each one's list of frames. states.h then decides which are
 * on the stack. This is also compiled for BPF.
 */
#pragma once

#include "runtime/capturer.h"

enum {
    /* A thread's id is its pthread_t, which equals its thread pointer or lies just below it. */
    USP_LARGEST_PTHREAD = 4096,
    USP_CPYTHON_THREAD_PREVIOUS = 0,
    /* Past this many, the search takes a hint, and ends at the first state that has frames. */
    USP_CPYTHON_STATES_ALWAYS_SCANNED = 16,
    USP_CPYTHON_NO_CALLER = 1, /* as the next frame, since 0 means that no state is being read */
    USP_CPYTHON_TAG_BITS = 3,  /* of a _PyStackRef */
    USP_CPYTHON_FIRST_COPY = sizeof(uint64_t), /* in a _PyCodeArray */
    /* See usp_cpython_string_state. */
    USP_CPYTHON_UNIT_MASK = 7,
    USP_CPYTHON_COMPACT = 1 << 3,
    USP_CPYTHON_ASCII = 1 << 4,
};

/* PyASCIIObject.state of the string in view, without its first field. */
USP_INLINE uint64_t usp_cpython_string_state(const struct usp_capturer *capturer)
{
    const struct usp_cpython_release *release = &capturer->config.cpython.release;
    return usp_viewed(capturer, release->layout.string_state) >> release->string_state_shift % 64;
}

/*
 * Returns where a string's text is, or an empty range for no compact string. The string's header
 * stays in view.
 */
USP_INLINE struct usp_range usp_cpython_text(struct usp_capturer *capturer, uint64_t string)
{
    const struct usp_cpython_release *release = &capturer->config.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    if (!usp_view(capturer, string, layout->string_state))
        return (struct usp_range){0};
    uint64_t state = usp_cpython_string_state(capturer);
    uint64_t start = string + layout->ascii_size;
    start += state & USP_CPYTHON_ASCII ? 0 : release->compact_extra_size;
    uint64_t size = usp_viewed(capturer, layout->string_length) * (state & USP_CPYTHON_UNIT_MASK);
    return state & USP_CPYTHON_COMPACT ? (struct usp_range){start, start + size}
                                       : (struct usp_range){0};
}

USP_INLINE uint64_t usp_cpython_hash_string(struct usp_capturer *capturer, uint64_t string)
{
    return usp_range_holds(capturer->config.file, string)
               ? string
               : usp_hash_remote_text(capturer, usp_cpython_text(capturer, string));
}

/* Brings a code object's fields into view. Returns false if the object is of another type. */
USP_INLINE bool usp_cpython_view_code(struct usp_capturer *capturer, uint64_t code)
{
    const struct usp_cpython_config *config = &capturer->config.cpython;
    return usp_view(capturer, code, config->release.layout.code_lines) &&
           usp_viewed(capturer, config->release.layout.object_type) == config->code_type.address;
}

/*
 * Hashes the code object in view. New objects tend to reuse the addresses of freed ones, so the
 * hash covers the contents of the names and the line table, and not their addresses.
 */
USP_INLINE uint32_t usp_cpython_fingerprint(struct usp_capturer *capturer)
{
    const struct usp_cpython_layout *layout = &capturer->config.cpython.release.layout;
    uint64_t name = usp_viewed(capturer, layout->code_name);
    uint64_t file = usp_viewed(capturer, layout->code_file);
    uint64_t lines = usp_viewed(capturer, layout->code_lines);
    uint64_t hash = (uint32_t)usp_viewed(capturer, layout->code_first_line);
    struct usp_range table = {lines + layout->bytes_data, lines + layout->bytes_data};
    if (!usp_range_holds(capturer->config.file, lines))
        table.end += usp_peek(capturer, lines + layout->bytes_size);
    hash = usp_hash_combine(hash, usp_hash_remote_table(capturer, table));
    struct usp_cached_object *cached = &capturer->cached_file;
    if (cached->address != file)
        cached->hash = usp_cpython_hash_string(capturer, file);
    cached->address = file;
    hash = usp_hash_combine(hash, usp_cpython_hash_string(capturer, name));
    return (uint32_t)usp_hash_combine(hash, cached->hash);
}

/* In place of a fingerprint and a position, a mark has an address on the native stack, or 0. */
USP_INLINE bool usp_cpython_add_mark(struct usp_capturer *capturer, uint64_t flags,
                                     uint64_t address)
{
    return usp_capturer_add(capturer, 0, flags, (uint32_t)(address >> 32), (uint32_t)address);
}

USP_INLINE bool usp_cpython_end_state(struct usp_capturer *capturer, uint64_t flags)
{
    capturer->frame = 0;
    return usp_cpython_add_mark(capturer, USP_CAPTURED_ENDS_STATE | flags, capturer->cframe);
}

USP_INLINE bool usp_cpython_capture_frame(struct usp_capturer *capturer)
{
    const struct usp_cpython_release *release = &capturer->config.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    uint64_t frame = capturer->frame;
    if (frame == USP_CPYTHON_NO_CALLER)
        return usp_cpython_end_state(capturer, 0);
    if (!usp_view(capturer, frame, USP_MAX(layout->frame_position, layout->frame_mark)))
        return usp_cpython_end_state(capturer, USP_CAPTURED_IS_TORN);
    capturer->frame = usp_viewed(capturer, layout->frame_previous);
    if (!capturer->frame || capturer->frame == capturer->frames_end)
        capturer->frame = USP_CPYTHON_NO_CALLER;
    bool is_entry = (uint8_t)usp_viewed(capturer, layout->frame_mark) >= release->least_entry_mark;
    if (is_entry && release->entries_are_shims)
        return usp_cpython_add_mark(capturer, USP_CAPTURED_IS_ENTRY, frame);
    uint64_t code = usp_viewed(capturer, layout->frame_code) & ~(uint64_t)USP_CPYTHON_TAG_BITS;
    uint64_t position = usp_viewed(capturer, layout->frame_position);
    uint64_t globals = layout->frame_globals ? usp_viewed(capturer, layout->frame_globals) : 0;
    uint64_t copy_index =
        layout->code_copies ? (uint32_t)usp_viewed(capturer, layout->frame_copy_index) : 0;
    if (copy_index)
        position -= usp_peek(capturer, usp_peek(capturer, code + layout->code_copies) +
                                           USP_CPYTHON_FIRST_COPY + copy_index * sizeof(uint64_t));
    else if (layout->code_instructions)
        position -= code + layout->code_instructions;
    struct usp_cached_object *cached = usp_capturer_cache_slot(capturer, code);
    if (!code || cached->address != code) {
        if (!usp_cpython_view_code(capturer, code))
            return usp_cpython_end_state(capturer, USP_CAPTURED_IS_TORN);
        cached->address = code;
        cached->context = 0;
        cached->hash = usp_cpython_fingerprint(capturer);
    }
    if (globals != cached->context && !usp_capturer_set_context(capturer, cached, globals, 0))
        return false;
    return usp_capturer_add(capturer, code, is_entry ? USP_CAPTURED_IS_ENTRY : 0,
                            (uint32_t)cached->hash, (uint32_t)position);
}

USP_INLINE uint64_t *usp_cpython_hint(struct usp_capturer *capturer, uint64_t thread_id)
{
    return &capturer->thread_hints[USP_CAPTURE_BOUNDED(thread_id / USP_LARGEST_PTHREAD) %
                                   USP_THREAD_HINTS];
}

/*
 * Looks at one thread state, and starts on its frames if it has the sampled thread's id. The state
 * of a thread that has not started yet has its creator's id, but no frame.
 */
USP_INLINE bool usp_cpython_capture_thread(struct usp_capturer *capturer)
{
    const struct usp_cpython_release *release = &capturer->config.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    uint64_t state = capturer->thread;
    if (!usp_view(capturer, state, layout->thread_id))
        return false;
    uint64_t id = usp_viewed(capturer, layout->thread_id);
    capturer->thread = usp_viewed(capturer, layout->thread_next);
    /* Only a new program's one thread has no thread pointer in the kernel. Its state is the last.
     */
    bool is_own = capturer->thread_pointer ? capturer->thread_pointer - id < USP_LARGEST_PTHREAD
                                           : !capturer->thread;
    /* A hint is to the newest state with an id, as an older one may be a dead thread's. */
    uint64_t *hint = usp_cpython_hint(capturer, id);
    if (is_own ? !capturer->has_matched : !*hint)
        *hint = state;
    if (!is_own)
        return true;
    uint64_t frame = usp_viewed(capturer, layout->thread_frame);
    capturer->frames_end =
        layout->thread_base_frame ? usp_viewed(capturer, layout->thread_base_frame) : 0;
    capturer->cframe = release->has_cframes ? frame : 0;
    if (release->has_cframes)
        frame = usp_peek(capturer, frame + layout->cframe_frame);
    capturer->frame = frame == capturer->frames_end ? 0 : frame;
    capturer->has_matched = true;
    capturer->has_found |= !!capturer->frame;
    return true;
}

/* Skips ahead to the state that was last seen for this thread, if it is still in a list. */
USP_INLINE void usp_cpython_take_hint(struct usp_capturer *capturer)
{
    const struct usp_cpython_layout *layout = &capturer->config.cpython.release.layout;
    uint64_t hint = *usp_cpython_hint(capturer, capturer->thread_pointer);
    uint64_t previous = hint ? usp_peek(capturer, hint + USP_CPYTHON_THREAD_PREVIOUS) : 0;
    if (previous && usp_peek(capturer, previous + layout->thread_next) == hint &&
        capturer->thread_pointer - usp_peek(capturer, hint + layout->thread_id) <
            USP_LARGEST_PTHREAD)
        capturer->thread = hint;
}

/* Call this before usp_cpython_view_code. It changes the capturer's own copy of the config. */
USP_INLINE void usp_cpython_resolve_code_type(struct usp_capturer *capturer)
{
    struct usp_variable *type = &capturer->config.cpython.code_type;
    uint64_t address = usp_resolve(capturer, *type);
    if (address)
        *type = (struct usp_variable){address, false};
}

USP_INLINE bool usp_cpython_capture_begin(struct usp_capturer *capturer)
{
    const struct usp_cpython_config *config = &capturer->config.cpython;
    usp_cpython_resolve_code_type(capturer);
    capturer->interpreter = usp_peek(capturer, usp_resolve(capturer, config->runtime) +
                                                   config->release.layout.runtime_interpreters);
    capturer->thread = capturer->frame = 0;
    capturer->has_matched = false;
    return true;
}

USP_INLINE bool usp_cpython_capture_step(struct usp_capturer *capturer)
{
    const struct usp_cpython_layout *layout = &capturer->config.cpython.release.layout;
    if (capturer->frame)
        return usp_cpython_capture_frame(capturer);
    if (capturer->scanned_count++ >= USP_CPYTHON_STATES_ALWAYS_SCANNED && capturer->has_found)
        capturer->thread = 0;
    /* The hint may be to another interpreter's list, and so serves only for the last. */
    if (capturer->scanned_count == USP_CPYTHON_STATES_ALWAYS_SCANNED + 1 && capturer->thread &&
        !capturer->has_matched && !capturer->interpreter)
        usp_cpython_take_hint(capturer);
    if (capturer->thread)
        return usp_cpython_capture_thread(capturer);
    capturer->scanned_count = 0;
    capturer->has_found = false;
    if (!capturer->interpreter)
        return usp_capturer_finish(capturer);
    capturer->thread = usp_peek(capturer, capturer->interpreter + layout->interpreter_threads);
    capturer->interpreter = usp_peek(capturer, capturer->interpreter + layout->interpreter_next);
    return true;
}
