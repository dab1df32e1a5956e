/*
 * CPython 3.9 to 3.15, with the GIL or free-threaded.
 *
 * Python's frames are not on the native stack. They are reached through linked lists:
 *
 *   _PyRuntime -> interpreters -> thread states -> the current frame -> its callers
 *
 * A thread state holds its thread's pthread_t, which is matched against the thread pointer. Each
 * frame has a code object and a position in that object's bytecode. Up to 3.10, every frame has its
 * own call of the evaluator, _PyEval_EvalFrameDefault. From 3.11 one call runs many frames, and the
 * outermost is marked as an entry. From 3.12 the mark is a shim frame that runs no code.
 *
 * Frames change at every call, so capture.h records each one at the instant of the sample: the code
 * object's address, the position, and a fingerprint of the code's names and line table. This file
 * reads the name, file and line later, and accepts them only if the fingerprint still matches.
 * runtime/interpreter.h then merges the frames with the native stack.
 *
 * layout.c finds the offsets for each release, and lines.c decodes the line tables. jit.c unwinds
 * the JIT's code, and greenlet.c finds where a greenlet's stack starts. qualified_names.c finds the
 * classes of methods before 3.11.
 */
#include "object/symbols.h"
#include "runtime/cpython/capture.h"
#include "runtime/cpython/jit.h"
#include "runtime/cpython/lines.h"
#include "runtime/cpython/qualified_names.h"
#include "runtime/cpython/states.h"
#include "runtime/evaluator.h"
#include "runtime/interpreter.h"

#include <stdio.h>

enum {
    LARGEST_LINE_TABLE = 16 << 20,
    /* The bits above these are flags. A freed object has an address or 0 in place of its count. */
    REFERENCE_BITS = 48,
};

struct cpython {
    struct usp_interpreter interpreter;
    struct usp_jit_walk walk;
};

/* Copies the contents of a bytes object. The caller frees the copy. */
static struct usp_bytes table_of(struct usp_interpreter *interpreter, uint64_t bytes)
{
    const struct usp_cpython_layout *layout =
        &interpreter->reader.capturer.config.cpython.release.layout;
    uint64_t start = bytes + layout->bytes_data;
    uint64_t size = usp_remote_word(interpreter->reader.remote, bytes + layout->bytes_size);
    return usp_remote_copy(interpreter->reader.remote, (struct usp_range){start, start + size},
                           LARGEST_LINE_TABLE);
}

static bool is_as_captured(struct usp_capturer *capturer, const struct usp_captured_frame *frame)
{
    usp_capturer_forget(capturer);
    return usp_cpython_view_code(capturer, usp_captured_code(frame)) &&
           usp_cpython_fingerprint(capturer) == frame->fingerprint;
}

/* A free-threaded object has a count for its owning thread and a shared one: see object.h. */
static bool is_alive(struct usp_capturer *capturer, uint64_t object)
{
    enum {
        LOCAL_COUNT = 12,
        SHARED_COUNT = 16,
        SHARED_FLAG_BITS = 2
    };
    if (capturer->config.cpython.release.is_free_threaded)
        return (uint32_t)usp_peek(capturer, object + LOCAL_COUNT) ||
               usp_peek(capturer, object + SHARED_COUNT) >> SHARED_FLAG_BITS;
    uint64_t references = usp_peek(capturer, object) % USP_BIT(REFERENCE_BITS);
    return references && references <= UINT32_MAX;
}

/* The search is made once for each code object, and not for each position in it. */
static const char *qualified_name(struct usp_interpreter *interpreter,
                                  const struct usp_frame_in_context *captured)
{
    struct usp_captured_frame key = {captured->frame.code, captured->frame.fingerprint,
                                     (uint32_t)captured->context.code};
    ptrdiff_t known = hmgeti(interpreter->known_names, key);
    if (known >= 0)
        return interpreter->known_names[known].value;
    const char *name = usp_cpython_qualified_name(interpreter, usp_captured_code(&key),
                                                  usp_captured_code(&captured->context));
    hmput(interpreter->known_names, key, name);
    return name;
}

static enum usp_code_lookup describe(struct usp_interpreter *interpreter,
                                     const struct usp_frame_in_context *captured,
                                     struct usp_frame_info *info)
{
    const struct usp_captured_frame *frame = &captured->frame;
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    const struct usp_cpython_release *release = &capturer->config.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    uint64_t code = usp_captured_code(frame);
    usp_cpython_resolve_code_type(capturer);
    if (!is_as_captured(capturer, frame) || !usp_cpython_view_code(capturer, code))
        return USP_FOUND_OTHER_CODE;
    uint64_t name = usp_viewed(capturer, layout->code_name);
    uint64_t file = usp_viewed(capturer, layout->code_file);
    struct usp_cpython_lines lines = {
        release->minor, table_of(interpreter, usp_viewed(capturer, layout->code_lines)),
        (uint32_t)usp_viewed(capturer, layout->code_first_line)};
    info->function = usp_cpython_string(interpreter, name);
    info->file = usp_cpython_string(interpreter, file);
    /* For freed code, the fingerprint confirms the names but not the whole line table. */
    if (is_alive(capturer, code)) {
        info->line = usp_cpython_line(&lines, (int32_t)frame->position);
        if (usp_captured_code(&captured->context))
            info->function = qualified_name(interpreter, captured) ?: info->function;
    }
    free((void *)lines.table.data);
    if (!info->function || !info->file || !is_as_captured(capturer, frame))
        return USP_FOUND_OTHER_CODE;
    /* From 3.13, the shim _Py_InitCleanup lies between a class's caller and its __init__. */
    return name == file && !strcmp(info->function, "__init__") ? USP_FOUND_SHIM
                                                               : USP_FOUND_FUNCTION;
}

/* A stripped program that exports nothing still has the section. It can only be warned of. */
static bool is_in(const struct usp_module *module)
{
    return usp_object_section(module->object, ".PyRuntime");
}

static struct usp_range *find_evaluator(const struct usp_module *module)
{
    struct usp_range function =
        usp_object_symbol_extent(module->object, "_PyEval_EvalFrameDefault");
    return function.end ? usp_function_parts(module, function) : NULL;
}

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    const struct usp_object *object = module->object;
    struct usp_cpython_config config = {0};
    unsigned version = usp_runtime_file_is_64_bit(module, error)
                           ? usp_cpython_release_of(object, &config.release, error)
                           : 0;
    if (!version)
        return NULL;
    config.runtime = usp_variable_named(object, "_PyRuntime");
    config.code_type = usp_variable_named(object, "PyCode_Type");
    struct usp_interpreter_file *file = USP_NEW(struct usp_interpreter_file);
    file->config = (struct usp_capture_config){USP_CAPTURE_CPYTHON, .cpython = config};
    snprintf(file->assumed_release, sizeof file->assumed_release, "3.%u", config.release.minor);
    if (version != (3U << 8 | config.release.minor))
        snprintf(file->unknown_release, sizeof file->unknown_release, "Python %u.%u", version >> 8,
                 version & 0xff);
    return file;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    struct usp_interpreter *interpreter = &USP_NEW(struct cpython)->interpreter;
    usp_interpreter_init(interpreter, runtime);
    interpreter->steps =
        (struct usp_capture_steps){usp_cpython_capture_begin, usp_cpython_capture_step};
    interpreter->describe = describe;
    interpreter->choose = usp_cpython_choose_states;
    interpreter->reader.capturer.config.cpython.runtime.address += runtime->bias;
    interpreter->reader.capturer.config.cpython.code_type.address += runtime->bias;
    return interpreter;
}

static struct usp_plugin *begin_walk(void *state, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first)
{
    (void)moment;
    struct cpython *python = state;
    return usp_cpython_jit_begin_walk(&python->walk, &python->interpreter, snapshot, first);
}

/* The JIT keeps no list of its code, so any other runtime's claim comes first. */
static bool has_code_at(void *state, uint64_t address)
{
    (void)state;
    (void)address;
    return false;
}

const struct usp_runtime_kind usp_cpython = {
    .frame_kind = &usp_standard_kinds[USP_KIND_PYTHON],
    /* The second makes a release before 3.6 get a note. */
    .symbols = {"_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx"},
    .is_in = is_in,
    .needs_captures = true,
    .is_ready_when_mapped = true,
    .find_evaluator = find_evaluator,
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = usp_interpreter_destroy,
    .forget_infos = usp_interpreter_forget_infos,
    .begin_walk = begin_walk,
    .has_code_at = has_code_at,
    .merge = usp_interpreter_merge,
};
