#include "runtime/v8/walk.h"

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    struct usp_v8_layout layout;
    if (!usp_runtime_is_64_bit(runtime, error) ||
        !usp_v8_layout_read(&layout, runtime->module, error))
        return NULL;
    struct usp_v8 *v8 = USP_NEW(struct usp_v8);
    v8->runtime = runtime;
    v8->layout = layout;
    v8->reader.remote = &runtime->remote;
    v8->reader.capturer.config = (struct usp_capture_config){USP_CAPTURE_V8, .v8 = layout.config};
    runtime->config = &v8->reader.capturer.config;
    return v8;
}

static void destroy(void *state)
{
    usp_v8_codes_drop(state);
    usp_v8_functions_drop(state);
    free(state);
}

const struct usp_runtime_kind usp_v8 = {
    .frame_kind = &usp_standard_kinds[USP_KIND_JS],
    .file_names = {"node*", "libnode*"},
    .symbol = USP_V8_MAJOR_SYMBOL,
    .needs_capture = true,
    .create = create,
    .destroy = destroy,
    .walk = usp_v8_walk,
};
