#include "runtime/interpreter.h"

#include "runtime/evaluator.h"

enum {
    MOST_INFOS_KEPT = 1 << 17
};

struct usp_named_frame {
    uint32_t info; /* 0 if the frame is hidden */
    bool is_entry;
};

struct usp_interpreter_file *usp_interpreter_file_create(const struct usp_module *module,
                                                         struct usp_capture_config config,
                                                         struct usp_range evaluator)
{
    struct usp_interpreter_file *file = USP_NEW(struct usp_interpreter_file);
    *file = (struct usp_interpreter_file){config, usp_function_parts(module, evaluator)};
    return file;
}

void usp_interpreter_free_file(void *data)
{
    struct usp_interpreter_file *file = data;
    arrfree(file->evaluator);
    free(file);
}

void usp_interpreter_init(struct usp_interpreter *interpreter, struct usp_runtime *runtime)
{
    const struct usp_interpreter_file *file = runtime->file->data;
    interpreter->runtime = runtime;
    interpreter->reader.remote = &runtime->remote;
    interpreter->reader.capturer.config =
        runtime->inherited_config.kind ? runtime->inherited_config : file->config;
    runtime->config = &interpreter->reader.capturer.config;
}

void usp_interpreter_forget_infos(void *state)
{
    struct usp_interpreter *interpreter = state;
    hmfree(interpreter->known_infos);
}

void usp_interpreter_destroy(void *state)
{
    struct usp_interpreter *interpreter = state;
    arrfree(interpreter->reader.frames);
    hmfree(interpreter->known_infos);
    arrfree(interpreter->named_frames);
    arrfree(interpreter->native_frames);
    free(interpreter);
}

static bool is_evaluator(const struct usp_interpreter *interpreter, const struct usp_frame *frame)
{
    const struct usp_interpreter_file *file = interpreter->runtime->file->data;
    USP_EACH (part, file->evaluator)
        if (usp_range_holds(*part, usp_frame_instruction(frame) - interpreter->runtime->bias))
            return true;
    return false;
}

size_t usp_interpreter_count_evaluators(const struct usp_interpreter *interpreter, size_t first,
                                        const struct usp_stack *stack)
{
    size_t count = 0;
    for (size_t i = first; i < stack->count; i++)
        count += is_evaluator(interpreter, &stack->frames[i]);
    return count;
}

static uint32_t info_of(struct usp_interpreter *interpreter, struct usp_captured_frame frame)
{
    if (!usp_captured_code(&frame))
        return 0;
    ptrdiff_t known = hmgeti(interpreter->known_infos, frame);
    if (known >= 0)
        return interpreter->known_infos[known].value;
    struct usp_runtime *runtime = interpreter->runtime;
    struct usp_frame_info info = {.kind = runtime->file->kind->frame_kind,
                                  .traits.execution = USP_EXECUTION_INTERPRETED};
    usp_capturer_forget(&interpreter->reader.capturer);
    enum usp_code_lookup lookup = interpreter->describe(interpreter, &frame, &info);
    if (lookup == USP_FOUND_OTHER_CODE) {
        usp_runtime_note_late_read(runtime);
        return usp_runtime_unknown_info(runtime);
    }
    uint32_t number = lookup == USP_FOUND_SHIM ? 0 : usp_frame_infos_add(runtime->infos, info);
    if (hmlenu(interpreter->known_infos) == MOST_INFOS_KEPT)
        hmfree(interpreter->known_infos);
    /* A missing line is not cached: the same code may be loaded again, with its line table. */
    if (info.line || !info.file)
        hmput(interpreter->known_infos, frame, number);
    return number;
}

/* A method in C has no source position, so it gets the file and line of its caller. */
static uint32_t with_callers_line(struct usp_frame_infos *infos, uint32_t number, uint32_t caller)
{
    struct usp_frame_info info = *usp_frame_info_at(infos, number);
    if (!info.function || !caller)
        return number;
    info.file = usp_frame_info_at(infos, caller)->file;
    info.line = usp_frame_info_at(infos, caller)->line;
    return usp_frame_infos_add(infos, info);
}

static uint32_t marked_approximate(struct usp_frame_infos *infos, uint32_t number)
{
    struct usp_frame_info info = *usp_frame_info_at(infos, number);
    info.traits.is_approximate = info.line;
    return usp_frame_infos_add(infos, info);
}

/* Fills `named_frames` from the capture. Returns how many of the frames are entries. */
static size_t name_frames(struct usp_interpreter *interpreter, struct usp_capture capture)
{
    size_t entry_count = 0;
    uint32_t caller = 0;
    arrsetlen(interpreter->named_frames, capture.count);
    for (size_t i = capture.count; i-- > 0;) {
        unsigned flags = usp_captured_flags(&capture.frames[i]);
        uint32_t info = info_of(interpreter, capture.frames[i]);
        if (info && (flags & USP_CAPTURED_IS_NATIVE))
            info = with_callers_line(interpreter->runtime->infos, info, caller);
        else if (info && !i && interpreter->is_top_compiled)
            info = marked_approximate(interpreter->runtime->infos, info);
        caller = info ?: caller;
        interpreter->named_frames[i] =
            (struct usp_named_frame){info, flags & USP_CAPTURED_IS_ENTRY};
        entry_count += interpreter->named_frames[i].is_entry;
    }
    return entry_count;
}

struct merger {
    const struct usp_interpreter *interpreter;
    struct usp_stack *stack;
    size_t next_named;
};

static void add(struct merger *merger, struct usp_frame frame)
{
    if (!usp_stack_push(merger->stack, frame))
        merger->stack->end = USP_END_DEPTH_LIMIT;
}

static void add_interpreted(struct merger *merger, struct usp_frame native, uint32_t info)
{
    native.via = USP_VIA_RUNTIME;
    native.info = info;
    if (info)
        add(merger, native);
}

/* Adds the next `entry_count` groups of named frames. Returns false if the frames run out first. */
static bool add_named_frames(struct merger *merger, struct usp_frame native, size_t entry_count)
{
    while (entry_count && merger->next_named < arrlenu(merger->interpreter->named_frames)) {
        struct usp_named_frame named = merger->interpreter->named_frames[merger->next_named++];
        add_interpreted(merger, native, named.info);
        entry_count -= named.is_entry;
    }
    return !entry_count;
}

static void merge(struct usp_interpreter *interpreter, struct usp_capture capture,
                  size_t evaluator_count, size_t first, struct usp_stack *stack)
{
    size_t entries_left = name_frames(interpreter, capture);
    bool is_rooted = stack->end == USP_END_ROOT;
    /* While an evaluator links its first frame, stale pointers can lead round in a circle. */
    if (capture.end != USP_CAPTURE_WHOLE && is_rooted && evaluator_count &&
        entries_left > evaluator_count + 1) {
        arrfree(interpreter->named_frames);
        entries_left = 0;
    }
    /* If several evaluators have no group, the thread was not found or its frames were cut off. */
    bool is_whole = capture.end == USP_CAPTURE_WHOLE && evaluator_count <= entries_left + 1;

    /* Each evaluator gets one group, but the innermost may not have started its own yet. */
    bool is_counted = is_whole && is_rooted;
    size_t group_count = !is_counted || entries_left >= evaluator_count;

    size_t count = stack->count - first;
    arrsetlen(interpreter->native_frames, count);
    memcpy(interpreter->native_frames, stack->frames + first,
           count * sizeof *interpreter->native_frames);
    struct merger merger = {interpreter, stack, 0};
    stack->count = first;
    /*
     * A group may exist before its evaluator is called, or after that has returned. It was called
     * by the native frames that are there, so it goes inside all of them.
     */
    if (!evaluator_count && is_rooted) {
        add_named_frames(&merger, *interpreter->native_frames, SIZE_MAX);
    } else if (is_counted && entries_left > evaluator_count) {
        add_named_frames(&merger, *interpreter->native_frames, entries_left - evaluator_count);
        entries_left = evaluator_count;
    }

    USP_EACH (native, interpreter->native_frames) {
        if (!is_evaluator(interpreter, native)) {
            add(&merger, *native);
            continue;
        }
        if (!add_named_frames(&merger, *native, group_count) && !is_whole)
            add_interpreted(&merger, *native, usp_runtime_unknown_info(interpreter->runtime));
        add(&merger, *native);
        entries_left -= USP_MIN(group_count, entries_left);
        group_count = 1;
        if (!entries_left && is_whole) /* the rest are methods in C, which need no evaluator */
            add_named_frames(&merger, *native, SIZE_MAX);
    }
    add_named_frames(&merger, arrlast(interpreter->native_frames), SIZE_MAX);
}

bool usp_interpreter_merge(void *state, const struct usp_moment *moment, size_t first,
                           struct usp_stack *stack)
{
    struct usp_interpreter *interpreter = state;
    size_t evaluator_count = usp_interpreter_count_evaluators(interpreter, first, stack);
    bool has_frames = false;
    if (!moment->lacks_captures) {
        struct usp_capture capture =
            usp_moment_is_still(moment)
                ? usp_capture_take(&interpreter->reader, interpreter->steps, moment->thread_pointer)
                : moment->capture;
        has_frames = evaluator_count || capture.count;
        if (has_frames)
            merge(interpreter, capture, evaluator_count, first, stack);
    } else if (evaluator_count) {
        usp_runtime_warn(interpreter->runtime, "they are not on the stack, which is all that the "
                                               "perf engine copies; use --engine ebpf or ptrace");
    }
    interpreter->is_top_compiled = false;
    return has_frames;
}
