#include "runtime/v8/frames.h"
#include "runtime/v8/walk.h"

struct state {
    struct usp_v8 v8;
    struct usp_v8_walk walk;
};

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
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = destroy,
    .forget_infos = empty_caches,
    .begin_walk = begin_walk,
    .end_walk = end_walk,
    .has_code_at = has_code_at,
};
