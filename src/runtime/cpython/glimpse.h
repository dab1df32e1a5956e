/* Finds a thread's state in each interpreter, the newest first, and follows its frames. */
#pragma once

#include "runtime/glimpser.h"

enum {
    /* A thread's id is its pthread_t, which is its thread pointer or lies just below that. */
    USP_LARGEST_PTHREAD = 4096,
    USP_CPYTHON_THREAD_PREVIOUS = 0,
    USP_CPYTHON_TAG_BITS = 3, /* of a _PyStackRef */
    /* PyASCIIObject.state */
    USP_CPYTHON_UNIT_SHIFT = 2,
    USP_CPYTHON_UNIT_MASK = 7,
    USP_CPYTHON_COMPACT = 1 << 5,
    USP_CPYTHON_ASCII = 1 << 6,
};

/* Where a string's text lies; nowhere if it is none. Leaves its header in view. */
USP_INLINE struct usp_range usp_cpython_text(struct usp_glimpser *glimpser, uint64_t string)
{
    const struct usp_cpython_release *release = &glimpser->recipe.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    if (!usp_view(glimpser, string, layout->string_state))
        return (struct usp_range){0};
    uint64_t state = usp_viewed(glimpser, layout->string_state);
    uint64_t start = string + layout->ascii_size;
    start += state & USP_CPYTHON_ASCII ? 0 : release->compact_extra_size;
    uint64_t size = usp_viewed(glimpser, layout->string_length) *
                    (state >> USP_CPYTHON_UNIT_SHIFT & USP_CPYTHON_UNIT_MASK);
    return state & USP_CPYTHON_COMPACT ? (struct usp_range){start, start + size}
                                       : (struct usp_range){0};
}

/* Reads a code object as far as its fields are used. */
USP_INLINE bool usp_cpython_view_code(struct usp_glimpser *glimpser, uint64_t code)
{
    const struct usp_cpython_recipe *recipe = &glimpser->recipe.cpython;
    return usp_view(glimpser, code, recipe->release.layout.code_lines) &&
           usp_viewed(glimpser, recipe->release.layout.object_type) == recipe->code_type;
}

/* Of the code object in view. A new one tends to get the addresses of the last, so texts count. */
USP_INLINE uint32_t usp_cpython_fingerprint(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_layout *layout = &glimpser->recipe.cpython.release.layout;
    uint64_t name = usp_viewed(glimpser, layout->code_name);
    uint64_t file = usp_viewed(glimpser, layout->code_file);
    uint64_t lines = usp_viewed(glimpser, layout->code_lines);
    uint64_t print = (uint32_t)usp_viewed(glimpser, layout->code_first_line);
    struct usp_range table = {lines + layout->bytes_data, lines + layout->bytes_data};
    table.end += usp_peek(glimpser, lines + layout->bytes_size);
    print = usp_print_with(print, usp_print_of_table(glimpser, table));
    struct usp_memo *memo = &glimpser->file_memo;
    if (memo->address != file)
        memo->print = usp_print_of_text(glimpser, usp_cpython_text(glimpser, file));
    memo->address = file;
    print = usp_print_with(print, usp_print_of_text(glimpser, usp_cpython_text(glimpser, name)));
    return (uint32_t)usp_print_with(print, memo->print);
}

USP_INLINE bool usp_cpython_glimpse_frame(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_release *release = &glimpser->recipe.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    if (!usp_view(glimpser, glimpser->frame, USP_MAX(layout->frame_position, layout->frame_mark)))
        return false;
    glimpser->frame = usp_viewed(glimpser, layout->frame_previous);
    bool is_entry = (uint8_t)usp_viewed(glimpser, layout->frame_mark) >= release->least_entry_mark;
    if (is_entry && release->entries_are_shims)
        return usp_glimpser_add(glimpser, 0, USP_GLIMPSED_IS_ENTRY, 0, 0);
    uint64_t code = usp_viewed(glimpser, layout->frame_code) & ~(uint64_t)USP_CPYTHON_TAG_BITS;
    uint64_t position = usp_viewed(glimpser, layout->frame_position);
    if (layout->code_instructions)
        position -= code + layout->code_instructions;
    struct usp_memo *memo = usp_glimpser_memo(glimpser, code);
    if (!code || memo->address != code) {
        if (!usp_cpython_view_code(glimpser, code))
            return false;
        memo->address = code;
        memo->print = usp_cpython_fingerprint(glimpser);
    }
    return usp_glimpser_add(glimpser, code, is_entry ? USP_GLIMPSED_IS_ENTRY : 0,
                            (uint32_t)memo->print, (uint32_t)position);
}

USP_INLINE uint64_t *usp_cpython_hint(struct usp_glimpser *glimpser, uint64_t thread_id)
{
    return &glimpser->thread_hints[USP_GLIMPSE_BOUNDED(thread_id / USP_LARGEST_PTHREAD) %
                                   USP_THREAD_HINTS];
}

/* The state of a thread that has yet to start has its maker's id, but no frame. */
USP_INLINE bool usp_cpython_glimpse_thread(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_release *release = &glimpser->recipe.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    if (!usp_view(glimpser, glimpser->thread, layout->thread_id))
        return false;
    uint64_t id = usp_viewed(glimpser, layout->thread_id);
    *usp_cpython_hint(glimpser, id) = glimpser->thread;
    glimpser->thread = usp_viewed(glimpser, layout->thread_next);
    if (glimpser->thread_pointer - id >= USP_LARGEST_PTHREAD)
        return true;
    uint64_t frame = usp_viewed(glimpser, layout->thread_frame);
    glimpser->frame =
        release->has_cframes ? usp_peek(glimpser, frame + layout->cframe_frame) : frame;
    if (glimpser->frame)
        glimpser->thread = 0;
    return true;
}

/* Spares the search of a long list, if the state that was last seen for this thread is still in it.
 */
USP_INLINE void usp_cpython_try_hint(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_layout *layout = &glimpser->recipe.cpython.release.layout;
    uint64_t hint = *usp_cpython_hint(glimpser, glimpser->thread_pointer);
    uint64_t previous = hint ? usp_peek(glimpser, hint + USP_CPYTHON_THREAD_PREVIOUS) : 0;
    if (!previous || usp_peek(glimpser, previous + layout->thread_next) != hint ||
        usp_peek(glimpser, glimpser->interpreter + layout->interpreter_next))
        return;
    glimpser->thread = hint;
    usp_cpython_glimpse_thread(glimpser);
    glimpser->thread = 0;
    if (glimpser->frame)
        glimpser->interpreter = 0;
}

USP_INLINE bool usp_cpython_glimpse_begin(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_recipe *recipe = &glimpser->recipe.cpython;
    glimpser->interpreter =
        usp_peek(glimpser, recipe->runtime + recipe->release.layout.runtime_interpreters);
    glimpser->thread = glimpser->frame = 0;
    usp_cpython_try_hint(glimpser);
    return glimpser->thread_pointer;
}

USP_INLINE bool usp_cpython_glimpse_step(struct usp_glimpser *glimpser)
{
    const struct usp_cpython_layout *layout = &glimpser->recipe.cpython.release.layout;
    if (glimpser->frame)
        return usp_cpython_glimpse_frame(glimpser);
    if (glimpser->thread)
        return usp_cpython_glimpse_thread(glimpser);
    if (!glimpser->interpreter)
        return usp_glimpser_finish(glimpser);
    glimpser->thread = usp_peek(glimpser, glimpser->interpreter + layout->interpreter_threads);
    glimpser->interpreter = usp_peek(glimpser, glimpser->interpreter + layout->interpreter_next);
    return true;
}
