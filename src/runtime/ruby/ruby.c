/*
 * Ruby (CRuby) 3.1 to 4.0.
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
 * still matches. classes.c adds the class of the frame's method entry, which is captured too.
 * runtime/interpreter.h then merges the frames with the native stack.
 *
 * ruby_current_ec often has no symbol, so the capture finds it by its shape among the file's few
 * thread-local variables. ids.c finds the table of ids likewise. The offsets are in releases.inc.
 *
 * Two cases need help in the native walk: YJIT's code (yjit.c) and a fiber's root (fibers.c).
 */
#include "base/cursor.h"
#include "object/symbols.h"
#include "runtime/evaluator.h"
#include "runtime/interpreter.h"
#include "runtime/ruby/capture.h"
#include "runtime/ruby/classes.h"
#include "runtime/ruby/fibers.h"
#include "runtime/ruby/ids.h"
#include "runtime/ruby/lines.h"
#include "runtime/ruby/yjit.h"
#include "symbol/stable_names.h"

#include <stdio.h>

enum {
    MOST_SLOTS = 2048, /* a program that embeds Ruby has its own thread-local variables too */
    MOST_SEARCHES = 16,
};

static const struct usp_ruby_layout layouts[] = {
#include "runtime/ruby/releases.inc"
};

struct ruby {
    struct usp_interpreter interpreter;
    struct usp_jit_walk walk;
    struct usp_ruby_classes classes;
    unsigned search_count;
};

static bool is_as_captured(struct usp_capturer *capturer, const struct usp_captured_frame *frame)
{
    usp_capturer_forget(capturer);
    return usp_ruby_view_body(capturer, usp_captured_code(frame)) &&
           usp_ruby_fingerprint(capturer) == frame->fingerprint;
}

/* The table is at the same place in every process that has this file. */
static uint64_t find_ids(struct ruby *ruby)
{
    struct usp_runtime *runtime = ruby->interpreter.runtime;
    struct usp_interpreter_file *file = runtime->file->data;
    if (!file->ids && ruby->search_count < MOST_SEARCHES) {
        uint64_t address = usp_ruby_find_ids(runtime, &ruby->interpreter.reader.capturer);
        file->ids = address ? address - runtime->bias : 0;
        if (!address && ++ruby->search_count == MOST_SEARCHES)
            usp_runtime_warn(runtime, "the names of its methods in C cannot be found");
    }
    return file->ids ? file->ids + runtime->bias : 0;
}

/* A parent may give another name to an id that its child has made, but not to that definition. */
static const char *c_method_name(struct ruby *ruby, const struct usp_captured_frame *frame)
{
    struct usp_interpreter *interpreter = &ruby->interpreter;
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    uint64_t id = usp_captured_code(frame);
    uint64_t definition = usp_captured_word(frame);
    if (usp_peek(capturer, definition + capturer->config.ruby.layout.definition_id) != id)
        return NULL;
    return usp_ruby_text_at(interpreter, usp_ruby_id_name(capturer, find_ids(ruby), id));
}

static const char *whole_name(struct ruby *ruby, const struct usp_frame_in_context *captured,
                              const char *label)
{
    if (!label)
        return NULL;
    if (!ruby->interpreter.reader.capturer.config.ruby.layout.class_path)
        ruby->classes.ids = find_ids(ruby);
    bool is_native = usp_captured_flags(&captured->frame) & USP_CAPTURED_IS_NATIVE;
    USP_AUTO_FREE char *name =
        usp_strdup(usp_ruby_qualified_label(&ruby->classes, &captured->context, label, is_native));
    usp_stabilise_ruby_name(name);
    return usp_frame_infos_text(ruby->interpreter.runtime->infos, name);
}

static enum usp_code_lookup describe(struct usp_interpreter *interpreter,
                                     const struct usp_frame_in_context *captured,
                                     struct usp_frame_info *info)
{
    struct ruby *ruby = (struct ruby *)interpreter;
    const struct usp_captured_frame *frame = &captured->frame;
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t code = usp_captured_code(frame);
    if (usp_captured_flags(frame) & USP_CAPTURED_IS_NATIVE) {
        info->traits.execution = USP_EXECUTION_STUB;
        info->function = whole_name(ruby, captured, c_method_name(ruby, frame));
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
    info->function =
        whole_name(ruby, captured, usp_ruby_text_at(interpreter, usp_ruby_text(capturer, label)));
    info->file = usp_ruby_text_at(interpreter, usp_ruby_path(capturer, path));
    return info->function && info->file && is_as_captured(capturer, frame) ? USP_FOUND_FUNCTION
                                                                           : USP_FOUND_OTHER_CODE;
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

/* Fills in the layout of the last release that is not newer than the file's. */
static bool read_release(const struct usp_object *object, struct usp_interpreter_file *file,
                         struct usp_error *error)
{
    uint64_t address = usp_object_symbol_extent(object, "ruby_version").start;
    struct usp_cursor cursor = usp_cursor_over(usp_object_bytes_at(object, address));
    const char *version = usp_read_string(&cursor);
    unsigned major;
    unsigned minor;
    if (!address || sscanf(version, "%2u.%2u", &major, &minor) != 2)
        return usp_fail(error, "it has no ruby_version");
    unsigned release = 100 * major + minor;
    struct usp_ruby_layout *layout = &file->config.ruby.layout;
    for (size_t i = 0; i < USP_COUNT(layouts) && layouts[i].release <= release; i++)
        *layout = layouts[i];
    snprintf(file->assumed_release, sizeof file->assumed_release, "%u.%u", layout->release / 100U,
             layout->release % 100U);
    if (layout->release != release)
        snprintf(file->unknown_release, sizeof file->unknown_release, "Ruby %.20s", version);
    return layout->release ||
           usp_fail(error, "it is Ruby %.20s, and the oldest that is known is 3.%u", version,
                    layouts[0].release % 100U);
}

/* From 3.3 rb_vm_exec is not exported, but rb_iseq_eval ends with a jump to it. */
static struct usp_range *find_evaluator(const struct usp_module *module)
{
    struct usp_range function = usp_object_symbol_extent(module->object, "rb_vm_exec");
    if (!function.start)
        function = usp_function_tail_callee(
            module, usp_object_symbol_extent(module->object, "rb_iseq_eval"));
    return function.start ? usp_function_parts(module, function) : NULL;
}

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    const struct usp_object *object = module->object;
    struct usp_interpreter_file file = {.config.kind = USP_CAPTURE_RUBY};
    if (!read_release(object, &file, error) || !usp_runtime_file_is_64_bit(module, error))
        return NULL;
    struct usp_range variable = usp_object_symbol_extent(object, "ruby_current_ec");
    struct usp_ruby_config *config = &file.config.ruby;
    config->tls = usp_tls_block_of(object);
    config->first_slot = (uint32_t)(variable.start / USP_RUBY_WORD);
    config->slot_count =
        variable.end ? 1 : (uint32_t)USP_MIN(object->tls_size / USP_RUBY_WORD, MOST_SLOTS);
    return memcpy(USP_NEW(struct usp_interpreter_file), &file, sizeof file);
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    if (!runtime->file->evaluator) {
        usp_fail(error, "its rb_vm_exec cannot be found");
        usp_runtime_warn(runtime, "%s", error->message);
        return NULL;
    }
    struct ruby *ruby = USP_NEW(struct ruby);
    usp_interpreter_init(&ruby->interpreter, runtime);
    ruby->interpreter.steps =
        (struct usp_capture_steps){usp_ruby_capture_begin, usp_ruby_capture_step};
    ruby->classes.interpreter = &ruby->interpreter;
    ruby->interpreter.describe = describe;
    ruby->interpreter.reader.capturer.config.ruby.tls.slot += runtime->bias;
    return ruby;
}

const struct usp_runtime_kind usp_ruby = {
    .frame_kind = &usp_standard_kinds[USP_KIND_RUBY],
    .symbols = {"rb_iseq_eval", "rb_vm_exec"},
    .needs_captures = true,
    .is_ready_when_mapped = true,
    .find_evaluator = find_evaluator,
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = usp_interpreter_destroy,
    .forget_infos = usp_interpreter_forget_infos,
    .begin_walk = begin_walk,
    .end_walk = end_walk,
    .merge = usp_interpreter_merge,
};
