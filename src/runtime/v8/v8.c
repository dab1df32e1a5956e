/*
 * V8, as in Node 18, 20, 22, 24, 25 and 26.
 *
 * JavaScript frames are on the native stack, whether the Ignition interpreter runs them or a
 * compiler (Sparkplug, Maglev or TurboFan) made their code. A built frame has a frame pointer:
 *
 *   FP + 8    the return address
 *   FP        the caller's FP
 *   FP - 8    the context; or the frame's type, if it runs no JavaScript function
 *   FP - 16   the JSFunction
 *   below     in an interpreted frame, the BytecodeArray and the offset in it
 *
 * walk.c follows the frame pointers through generated code and V8's builtins, neither of which has
 * unwind tables. top_frame.c handles an innermost frame that is not built yet, or no longer.
 *
 * A JSFunction leads to a SharedFunctionInfo, which has the name and the script (functions.c). The
 * garbage collector moves these objects, so capture.h records each frame's SharedFunctionInfo and a
 * fingerprint at the instant of the sample. They are read later, and accepted only if the
 * fingerprint still matches. The line comes from the bytecode offset, or from the tables of the
 * compiled code at the PC (code.c), which also give inlined calls. frames.c combines the two.
 *
 * The offsets come from the v8dbg_ symbols in V8's file (layout.c). The layout of any other release
 * is checked against the process before it is used (trial.c). The frame pointers of a V8 that is
 * refused are still followed, so that the native frames below its own are found.
 */
#include "runtime/v8/walk.h"

struct state {
    struct usp_v8 v8;
    struct usp_v8_walk walk;
};

static struct usp_range *find_evaluator(const struct usp_module *module)
{
    struct usp_range *parts = NULL;
    arrput(parts, usp_v8_builtins(module));
    return parts;
}

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    struct usp_v8_layout *layout = USP_NEW(struct usp_v8_layout);
    if (usp_runtime_file_is_64_bit(module, error) && usp_v8_layout_read(layout, module, error))
        return layout;
    free(layout);
    return NULL;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    struct state *state = USP_NEW(struct state);
    struct usp_v8 *v8 = &state->v8;
    v8->runtime = runtime;
    v8->layout = *(const struct usp_v8_layout *)runtime->file->data;
    v8->reader.remote = &runtime->remote;
    if (v8->layout.is_refused) {
        v8->standing = USP_V8_REFUSED;
        usp_runtime_warn(runtime, "%s", v8->layout.refusal.message);
        return state;
    }
    v8->standing = v8->layout.is_known ? USP_V8_KNOWN : USP_V8_ON_TRIAL;
    v8->reader.capturer.config =
        (struct usp_capture_config){USP_CAPTURE_V8, .v8 = v8->layout.config};
    runtime->config = &v8->reader.capturer.config;
    return state;
}

static void empty_caches(void *state)
{
    struct usp_v8 *v8 = state;
    usp_v8_codes_drop(v8);
    usp_v8_functions_drop(v8);
    v8->kept_size = 0;
}

static void destroy(void *state)
{
    empty_caches(state);
    free(state);
}

static struct usp_plugin *begin_walk(void *context, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first)
{
    enum {
        MOST_KEPT = 64 << 20
    };
    (void)first;
    struct state *state = context;
    if (state->v8.kept_size > MOST_KEPT)
        empty_caches(state);
    return usp_v8_begin_walk(&state->walk, &state->v8, snapshot, moment);
}

static bool end_walk(void *context, struct usp_stack *stack)
{
    (void)stack;
    const struct state *state = context;
    return state->walk.has_met_v8;
}

static bool has_code_at(void *context, uint64_t address)
{
    struct state *state = context;
    return usp_v8_code_at(&state->v8, address, state->walk.time_ns);
}

const struct usp_runtime_kind usp_v8 = {
    .frame_kind = &usp_standard_kinds[USP_KIND_JS],
    .symbols = {USP_V8_MAJOR_SYMBOL},
    .needs_captures = true,
    .is_ready_when_mapped = true,
    .find_evaluator = find_evaluator,
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = destroy,
    .forget_infos = empty_caches,
    .begin_walk = begin_walk,
    .end_walk = end_walk,
    .has_code_at = has_code_at,
};
