#include "runtime/interpreter.h"

enum {
    MOST_INFOS_KEPT = 1 << 17,
    MOST_FAILED_PROOFS = 16,
};

struct usp_named_frame {
    uint32_t info; /* 0 if the frame is hidden */
    bool is_entry;
    bool is_native;
};

void usp_interpreter_init(struct usp_interpreter *interpreter, struct usp_runtime *runtime)
{
    const struct usp_interpreter_file *file = runtime->file->data;
    interpreter->runtime = runtime;
    interpreter->reader.remote = &runtime->remote;
    interpreter->reader.capturer.config = file->config;
    const struct usp_segment *segments = runtime->file->module->object->segments;
    interpreter->reader.capturer.config.file = (struct usp_range){
        runtime->bias + segments->addresses.start, runtime->bias + arrlast(segments).addresses.end};
    interpreter->is_proven = !*file->unknown_release;
    runtime->config = &interpreter->reader.capturer.config;
}

void usp_interpreter_forget_infos(void *state)
{
    struct usp_interpreter *interpreter = state;
    hmfree(interpreter->known_infos);
    hmfree(interpreter->known_names);
}

void usp_interpreter_destroy(void *state)
{
    struct usp_interpreter *interpreter = state;
    arrfree(interpreter->reader.frames);
    usp_interpreter_forget_infos(interpreter);
    arrfree(interpreter->named_frames);
    arrfree(interpreter->native_frames);
    arrfree(interpreter->chosen);
    free(interpreter);
}

size_t usp_interpreter_count_evaluators(const struct usp_interpreter *interpreter, size_t first,
                                        const struct usp_stack *stack)
{
    size_t count = 0;
    for (size_t i = first; i < stack->count; i++)
        count += usp_runtime_is_evaluator(interpreter->runtime, &stack->frames[i]);
    return count;
}

/* A child of fork may end before its last samples are read. Most of its code is its parent's. */
static enum usp_code_lookup describe(struct usp_interpreter *interpreter,
                                     const struct usp_frame_in_context *frame,
                                     struct usp_frame_info *info)
{
    struct usp_runtime *runtime = interpreter->runtime;
    struct usp_remote own = runtime->remote;
    usp_capturer_forget(&interpreter->reader.capturer);
    enum usp_code_lookup lookup = interpreter->describe(interpreter, frame, info);
    if (lookup != USP_FOUND_OTHER_CODE || !runtime->parent_pid)
        return lookup;
    runtime->remote.pid = runtime->remote.tid = runtime->parent_pid;
    usp_capturer_forget(&interpreter->reader.capturer);
    lookup = interpreter->describe(interpreter, frame, info);
    runtime->remote = own;
    return lookup;
}

static uint32_t info_of(struct usp_interpreter *interpreter, struct usp_frame_in_context frame)
{
    if (!usp_captured_code(&frame.frame))
        return 0;
    ptrdiff_t known = hmgeti(interpreter->known_infos, frame);
    if (known >= 0)
        return interpreter->known_infos[known].value;
    struct usp_runtime *runtime = interpreter->runtime;
    struct usp_frame_info info = {.kind = runtime->file->kind->frame_kind,
                                  .traits.execution = USP_EXECUTION_INTERPRETED};
    enum usp_code_lookup lookup = describe(interpreter, &frame, &info);
    if (lookup == USP_FOUND_OTHER_CODE) {
        usp_runtime_note_late_read(runtime);
        return usp_runtime_unknown_info(runtime);
    }
    /* Nothing in a process proves that its line tables have kept their meaning. */
    const struct usp_interpreter_file *file = runtime->file->data;
    info.traits.is_approximate |= *file->unknown_release && info.line;
    uint32_t number = lookup == USP_FOUND_SHIM ? 0 : usp_frame_infos_add(runtime->infos, info);
    if (hmlenu(interpreter->known_infos) == MOST_INFOS_KEPT)
        usp_interpreter_forget_infos(interpreter);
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
    info.traits.is_approximate = usp_frame_info_at(infos, caller)->traits.is_approximate;
    return usp_frame_infos_add(infos, info);
}

static uint32_t marked_approximate(struct usp_frame_infos *infos, uint32_t number)
{
    struct usp_frame_info info = *usp_frame_info_at(infos, number);
    info.traits.is_approximate = info.line;
    return usp_frame_infos_add(infos, info);
}

/* Gives each frame its context, as usp_capturer_set_context has it, and looks up its info. */
static void look_up_frames(struct usp_interpreter *interpreter, struct usp_capture capture)
{
    struct usp_frame_in_context slots[1 << USP_OBJECT_CACHE_BITS] = {0};
    const struct usp_captured_frame *context = NULL;
    USP_CLEAR(interpreter->named_frames);
    for (size_t i = 0; i < capture.count; i++) {
        const struct usp_captured_frame *frame = &capture.frames[i];
        unsigned flags = usp_captured_flags(frame);
        if (flags & USP_CAPTURED_IS_CONTEXT) {
            context = frame;
            continue;
        }
        struct usp_frame_in_context *slot =
            &slots[usp_capturer_cache_index(usp_captured_code(frame))];
        if (context || usp_captured_code(&slot->frame) != usp_captured_code(frame))
            slot->context = context ? *context : (struct usp_captured_frame){0};
        slot->frame = *frame;
        context = NULL;
        struct usp_named_frame named = {info_of(interpreter, *slot), flags & USP_CAPTURED_IS_ENTRY,
                                        flags & USP_CAPTURED_IS_NATIVE};
        arrput(interpreter->named_frames, named);
    }
}

/* Fills `named_frames` from the capture. Returns how many of the frames are entries. */
static size_t name_frames(struct usp_interpreter *interpreter, struct usp_capture capture)
{
    size_t entry_count = 0;
    uint32_t caller = 0;
    look_up_frames(interpreter, capture);
    for (size_t i = arrlenu(interpreter->named_frames); i-- > 0;) {
        struct usp_named_frame *named = &interpreter->named_frames[i];
        if (named->info && named->is_native)
            named->info = with_callers_line(interpreter->runtime->infos, named->info, caller);
        caller = named->info ?: caller;
        entry_count += named->is_entry;
    }
    return entry_count;
}

/* Counts the frames that `named_frames` shows, and those of them that have a name. */
static size_t count_shown(const struct usp_interpreter *interpreter, size_t *named_count)
{
    size_t count = *named_count = 0;
    USP_EACH (frame, interpreter->named_frames) {
        const struct usp_frame_info *info =
            usp_frame_info_at(interpreter->runtime->infos, frame->info);
        count += !!info;
        *named_count += info && info->function && *info->function;
    }
    return count;
}

/*
 * An unknown release is believed once a capture is whole, has a group for each evaluator, and
 * leads to a name for every frame. With other offsets, each of those steps would go astray.
 */
static bool prove_layout(struct usp_interpreter *interpreter, struct usp_capture capture,
                         size_t evaluator_count)
{
    struct usp_runtime *runtime = interpreter->runtime;
    const struct usp_interpreter_file *file = runtime->file->data;
    if (interpreter->failed_proofs == MOST_FAILED_PROOFS || !evaluator_count ||
        capture.end == USP_CAPTURE_NOT_TAKEN)
        return false;
    size_t named_count;
    interpreter->is_proven = capture.end == USP_CAPTURE_WHOLE &&
                             name_frames(interpreter, capture) == evaluator_count &&
                             count_shown(interpreter, &named_count) == named_count && named_count;
    if (interpreter->is_proven) {
        free(runtime->warning);
        runtime->warning = usp_format(
            "%s is %s, which Unspool does not know. Its memory agrees with the layout of %s, so "
            "it is read with that, and its lines are marked approximate",
            runtime->file->module->identity.path, file->unknown_release, file->assumed_release);
    } else if (++interpreter->failed_proofs == MOST_FAILED_PROOFS) {
        usp_runtime_warn(runtime,
                         "it is %s, whose memory does not agree with the layout of %s; a newer "
                         "Unspool may know it",
                         file->unknown_release, file->assumed_release);
    }
    return interpreter->is_proven;
}

struct merger {
    const struct usp_interpreter *interpreter;
    struct usp_stack *stack;
    size_t next_named;
    bool is_next_stale; /* the line of the next frame that is shown */
    bool has_gap;
};

static void add(struct merger *merger, struct usp_frame frame)
{
    if (!usp_stack_push(merger->stack, frame))
        merger->stack->end = USP_END_DEPTH_LIMIT;
}

static void add_interpreted(struct merger *merger, struct usp_frame native, uint32_t info)
{
    if (!info)
        return;
    struct usp_frame_infos *infos = merger->interpreter->runtime->infos;
    bool is_stale = merger->is_next_stale &&
                    usp_frame_info_at(infos, info)->traits.execution != USP_EXECUTION_STUB;
    native.via = USP_VIA_RUNTIME;
    native.info = is_stale ? marked_approximate(infos, info) : info;
    merger->is_next_stale = false;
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

/* Returns false if some evaluator has no frames. */
static bool merge(struct usp_interpreter *interpreter, struct usp_capture capture,
                  size_t evaluator_count, size_t first, struct usp_stack *stack)
{
    size_t entries_left = name_frames(interpreter, capture);
    bool is_rooted = usp_end_reaches_root(stack->end);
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
    uint64_t stale_groups = interpreter->stale_groups;
    struct merger merger = {.interpreter = interpreter, .stack = stack};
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
        if (!usp_runtime_is_evaluator(interpreter->runtime, native)) {
            add(&merger, *native);
            continue;
        }
        merger.is_next_stale = stale_groups & 1;
        stale_groups >>= 1;
        if (!add_named_frames(&merger, *native, group_count) && !is_whole) {
            add_interpreted(&merger, *native, usp_runtime_unknown_info(interpreter->runtime));
            merger.has_gap = true;
        }
        add(&merger, *native);
        entries_left -= USP_MIN(group_count, entries_left);
        group_count = 1;
        if (!entries_left && is_whole) /* the rest are methods in C, which need no evaluator */
            add_named_frames(&merger, *native, SIZE_MAX);
    }
    merger.is_next_stale = stale_groups & 1;
    add_named_frames(&merger, arrlast(interpreter->native_frames), SIZE_MAX);
    return !merger.has_gap;
}

/* Returns the cause and the remedy if the frames that have just been merged are not all, or NULL.
 */
static const char *cause_of_gap(const struct usp_interpreter *interpreter,
                                struct usp_capture capture, bool has_all_groups)
{
    size_t named_count;
    size_t shown_count = count_shown(interpreter, &named_count);
    if (has_all_groups && named_count)
        return NULL;
    if (!interpreter->runtime->moment.thread_pointer)
        return "the thread pointer was not known; it is under --engine ptrace, once the thread has "
               "been seen running";
    if (capture.end == USP_CAPTURE_NOT_TAKEN)
        return "they were sampled before Unspool had found the runtime in their process; --engine "
               "ptrace has no such delay";
    if (shown_count && !named_count)
        return "their code or their process had gone before it was read; --engine ptrace reads at "
               "once";
    return shown_count > USP_MOST_CAPTURED_FRAMES / 4
               ? "they have more than can be captured; the innermost are kept"
               : "the interpreter was starting, ending or relinking them; that cannot be helped, "
                 "and is rare";
}

/* A second copy of an interpreter may share the variables of the first, and never run itself. */
static bool has_run(struct usp_interpreter *interpreter, size_t first,
                    const struct usp_stack *stack)
{
    for (size_t i = first; i < stack->count && !interpreter->has_run; i++)
        interpreter->has_run = usp_runtime_holds(interpreter->runtime, &stack->frames[i]);
    return interpreter->has_run;
}

static bool capture_and_merge(struct usp_interpreter *interpreter, const struct usp_moment *moment,
                              size_t first, struct usp_stack *stack)
{
    size_t evaluator_count = usp_interpreter_count_evaluators(interpreter, first, stack);
    /* Midway through a switch of stacks, the frames may be those of either side, or of both. */
    if (moment->lacks_captures || !has_run(interpreter, first, stack) ||
        (stack->end == USP_END_MID_SWITCH && !evaluator_count))
        return false;
    struct usp_capture capture = usp_moment_is_still(moment)
                                     ? usp_capture_take(&interpreter->reader, interpreter->steps,
                                                        moment->thread_pointer, moment->sp)
                                     : moment->capture;
    if (interpreter->choose)
        capture = interpreter->choose(interpreter, capture, first, stack);
    if (!interpreter->is_proven && !prove_layout(interpreter, capture, evaluator_count)) {
        const struct usp_interpreter_file *file = interpreter->runtime->file->data;
        USP_AUTO_FREE char *cause =
            usp_format("it is %s, and until then its memory had not agreed with the layout of %s",
                       file->unknown_release, file->assumed_release);
        if (evaluator_count)
            usp_runtime_note_gap(interpreter->runtime,
                                 interpreter->runtime->warning ? NULL : cause);
        return evaluator_count && !moment->thread_pointer;
    }
    if (!evaluator_count && !capture.count)
        return false;
    bool has_all_groups = merge(interpreter, capture, evaluator_count, first, stack);
    const char *cause = evaluator_count ? cause_of_gap(interpreter, capture, has_all_groups) : NULL;
    if (cause)
        usp_runtime_note_gap(interpreter->runtime, cause);
    return true;
}

bool usp_interpreter_merge(void *state, const struct usp_moment *moment, size_t first,
                           struct usp_stack *stack)
{
    struct usp_interpreter *interpreter = state;
    bool has_frames = capture_and_merge(interpreter, moment, first, stack);
    interpreter->stale_groups = 0;
    return has_frames;
}
