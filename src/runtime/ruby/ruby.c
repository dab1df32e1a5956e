/*
 * Ruby (CRuby) 3.1 to 3.4.
 *
 * Ruby's frames are not on the native stack. Each fiber has an execution context with a VM stack,
 * and control frames are pushed downwards from the end of that stack. The thread-local variable
 * ruby_current_ec points to the context that a thread is running. A control frame runs either an
 * iseq (a sequence of bytecode) or a method written in C. One call of the evaluator, rb_vm_exec,
 * runs a group of frames, whose outermost has the FINISH flag.
 *
 * capture.h records each frame at the instant of the sample. For an iseq it records the address of
 * the body, the position, and a fingerprint of the names. For a C method it records the method's
 * id. This file reads the label, path and line later, and accepts them only if the fingerprint
 * still matches. runtime/interpreter.h then merges the frames with the native stack.
 *
 * No symbol leads to ruby_current_ec or to the table of ids, so both are found by their shape in
 * the running process. Nothing is captured until then. The offsets are in releases.inc.
 *
 * Two cases need help in the native walk: YJIT's code (yjit.c) and a fiber's root (fibers.c).
 */
#include "base/cursor.h"
#include "base/prefix.h"
#include "object/symbols.h"
#include "runtime/evaluator.h"
#include "runtime/interpreter.h"
#include "runtime/ruby/capture.h"
#include "runtime/ruby/fibers.h"
#include "runtime/ruby/ids.h"
#include "runtime/ruby/lines.h"
#include "runtime/ruby/yjit.h"
#include "runtime/text.h"

enum {
    /* How far from the thread pointer to search. The TLS of start-up libraries lies this near. */
    THREAD_STORAGE_REACH = 16 << 10,
    MOST_SEARCHES = 16,
};

static const struct usp_ruby_layout layouts[] = {
#include "runtime/ruby/releases.inc"
};

struct ruby {
    struct usp_interpreter interpreter;
    struct usp_yjit_walk walk;
    unsigned search_count;
};

static const char *text_at(struct usp_interpreter *interpreter, struct usp_range bytes)
{
    char text[USP_LONGEST_NAME + 1];
    size_t size = USP_MIN(bytes.end - bytes.start, USP_LONGEST_NAME);
    text[size] = '\0';
    return bytes.start && usp_capturer_fetch(&interpreter->reader.capturer, bytes.start, size, text)
               ? usp_frame_infos_text(interpreter->runtime->infos, text)
               : NULL;
}

static bool is_as_captured(struct usp_capturer *capturer, const struct usp_captured_frame *frame)
{
    usp_capturer_forget(capturer);
    return usp_ruby_view_body(capturer, usp_captured_code(frame)) &&
           usp_ruby_fingerprint(capturer) == frame->fingerprint;
}

static enum usp_code_lookup describe(struct usp_interpreter *interpreter,
                                     const struct usp_captured_frame *frame,
                                     struct usp_frame_info *info)
{
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t code = usp_captured_code(frame);
    if (usp_captured_flags(frame) & USP_CAPTURED_IS_NATIVE) {
        info->traits.execution = USP_EXECUTION_STUB;
        info->function =
            text_at(interpreter, usp_ruby_id_name(capturer, capturer->config.ruby.ids, code));
        return info->function ? USP_FOUND_FUNCTION : USP_FOUND_OTHER_CODE;
    }
    if (!is_as_captured(capturer, frame) || !usp_ruby_view_body(capturer, code))
        return USP_FOUND_OTHER_CODE;
    uint64_t label = usp_viewed(capturer, layout->body_label);
    uint64_t path = usp_viewed(capturer, layout->body_path);
    /* YJIT stores a frame's PC only before a call, so the position may be out of range. */
    info->traits.is_approximate =
        frame->position > (uint32_t)usp_viewed(capturer, layout->body_words);
    info->line = usp_ruby_line(capturer, info->traits.is_approximate ? 0 : frame->position);
    info->function = text_at(interpreter, usp_ruby_text(capturer, label));
    info->file = text_at(interpreter, usp_ruby_path(capturer, path));
    return info->function && info->file && is_as_captured(capturer, frame) ? USP_FOUND_FUNCTION
                                                                           : USP_FOUND_OTHER_CODE;
}

/* Whether `address` is an execution context that some thread is running. */
static bool is_context(struct usp_capturer *capturer, uint64_t address)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    if (!address || !usp_view(capturer, address, layout->context_thread))
        return false;
    uint64_t size = usp_viewed(capturer, layout->context_stack_words) * USP_RUBY_WORD;
    uint64_t depth = usp_viewed(capturer, layout->context_stack) + size -
                     usp_viewed(capturer, layout->context_frame);
    uint64_t thread = usp_viewed(capturer, layout->context_thread);
    return depth && depth < size && depth % layout->frame_size == 0 &&
           usp_peek(capturer, thread + layout->thread_context) == address;
}

/*
 * Finds the offset of ruby_current_ec from the thread pointer. The C library decides where TLS
 * goes: below the thread pointer on x86-64, and above it on aarch64.
 */
static bool find_context_slot(struct ruby *ruby, uint64_t thread_pointer)
{
    struct usp_capturer *capturer = &ruby->interpreter.reader.capturer;
    bool is_above = usp_has_link_register(ruby->interpreter.runtime->file->module->object->arch);
    for (int64_t distance = USP_RUBY_WORD; distance < THREAD_STORAGE_REACH;
         distance += USP_RUBY_WORD) {
        int64_t slot = capturer->config.ruby.context_slot = is_above ? distance : -distance;
        if (is_context(capturer, usp_peek(capturer, thread_pointer + (uint64_t)slot)))
            return true;
    }
    return false;
}

/*
 * Searches for what the config lacks. Call this once a thread is in the evaluator, which shows that
 * Ruby has started.
 */
static void complete_config(struct ruby *ruby, uint64_t thread_pointer)
{
    struct usp_capturer *capturer = &ruby->interpreter.reader.capturer;
    struct usp_runtime *runtime = ruby->interpreter.runtime;
    const struct usp_interpreter_file *file = runtime->file->data;
    uint64_t *ids = &capturer->config.ruby.ids;
    *ids = *ids ?: usp_ruby_find_ids(runtime, capturer);
    if (*ids && find_context_slot(ruby, thread_pointer))
        capturer->config.kind = USP_CAPTURE_RUBY;
    else if (usp_peek(capturer, runtime->bias + file->evaluator->start)) /* the process is alive */
        ruby->search_count++;
}

static struct usp_plugin *begin_walk(void *state, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first)
{
    (void)moment;
    struct ruby *ruby = state;
    return usp_yjit_begin_walk(&ruby->walk, &ruby->interpreter, snapshot, first);
}

static bool end_walk(void *state, struct usp_stack *stack)
{
    const struct ruby *ruby = state;
    usp_ruby_end_at_fiber(ruby->interpreter.runtime, ruby->walk.first, stack);
    return false;
}

static bool merge(void *state, const struct usp_moment *moment, size_t first,
                  struct usp_stack *stack)
{
    struct ruby *ruby = state;
    const struct usp_capture_config *config = &ruby->interpreter.reader.capturer.config;
    if (ruby->search_count == MOST_SEARCHES)
        return false;
    if (!config->kind && moment->thread_pointer &&
        usp_interpreter_count_evaluators(&ruby->interpreter, first, stack))
        complete_config(ruby, moment->thread_pointer);
    if (ruby->search_count == MOST_SEARCHES ||
        (ruby->search_count && !config->kind && usp_moment_is_still(moment)))
        usp_runtime_warn(ruby->interpreter.runtime, "%s of this Ruby 3.%u cannot be found",
                         config->ruby.ids ? "the threads" : "the symbols",
                         config->ruby.layout.minor);
    return usp_interpreter_merge(&ruby->interpreter, moment, first, stack);
}

static const struct usp_ruby_layout *layout_of(const struct usp_object *object,
                                               struct usp_error *error)
{
    uint64_t address = usp_object_symbol_extent(object, "ruby_version").start;
    if (!address) {
        usp_fail(error, "it has no ruby_version");
        return NULL;
    }
    struct usp_cursor cursor = usp_cursor_over(usp_object_bytes_at(object, address));
    const char *version = usp_read_string(&cursor);
    for (size_t i = 0; i < USP_COUNT(layouts); i++) {
        USP_AUTO_FREE char *start = usp_format("3.%u.", layouts[i].minor);
        if (usp_starts_with(version, start))
            return &layouts[i];
    }
    usp_fail(error, "it is Ruby %.20s, and only 3.%u to 3.%u are known", version, layouts[0].minor,
             layouts[USP_COUNT(layouts) - 1].minor);
    return NULL;
}

/* From 3.3 rb_vm_exec is not exported, but rb_iseq_eval ends with a jump to it. */
static struct usp_range evaluator_of(const struct usp_module *module)
{
    struct usp_range named = usp_object_symbol_extent(module->object, "rb_vm_exec");
    return named.start ? named
                       : usp_function_tail_callee(
                             module, usp_object_symbol_extent(module->object, "rb_iseq_eval"));
}

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    const struct usp_ruby_layout *layout = layout_of(module->object, error);
    if (!layout || !usp_runtime_file_is_64_bit(module, error))
        return NULL;
    struct usp_range evaluator = evaluator_of(module);
    if (!evaluator.start) {
        usp_fail(error, "rb_vm_exec cannot be found in this Ruby 3.%u", layout->minor);
        return NULL;
    }
    return usp_interpreter_file_create(module, (struct usp_capture_config){.ruby.layout = *layout},
                                       evaluator);
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    struct ruby *ruby = USP_NEW(struct ruby);
    usp_interpreter_init(&ruby->interpreter, runtime);
    ruby->interpreter.steps =
        (struct usp_capture_steps){usp_ruby_capture_begin, usp_ruby_capture_step};
    ruby->interpreter.describe = describe;
    return ruby;
}

const struct usp_runtime_kind usp_ruby = {
    .frame_kind = &usp_standard_kinds[USP_KIND_RUBY],
    .symbols = {"ruby_init"},
    .read_file = read_file,
    .free_file = usp_interpreter_free_file,
    .create = create,
    .destroy = usp_interpreter_destroy,
    .forget_infos = usp_interpreter_forget_infos,
    .begin_walk = begin_walk,
    .end_walk = end_walk,
    .merge = merge,
};
