#include "object/symbols.h"
#include "runtime/cpython/glimpse.h"
#include "runtime/cpython/lines.h"
#include "runtime/text.h"
#include "runtime/weaver.h"

enum {
    LARGEST_LINE_TABLE = 16 << 20,
    /* Above a count of references are flags. A freed object has an address there, or 0. */
    REFERENCE_BITS = 48,
};

static const char *text_of(struct usp_weaver *weaver, uint64_t string)
{
    struct usp_glimpser *glimpser = &weaver->taker.glimpser;
    struct usp_range text = usp_cpython_text(glimpser, string);
    size_t unit_size = usp_viewed(glimpser, glimpser->recipe.cpython.release.layout.string_state) >>
                           USP_CPYTHON_UNIT_SHIFT &
                       USP_CPYTHON_UNIT_MASK;
    if (!text.start || __builtin_popcountll(unit_size) != 1)
        return NULL;
    uint8_t units[USP_LONGEST_NAME * sizeof(uint32_t)];
    size_t size = USP_MIN(text.end - text.start, USP_LONGEST_NAME * unit_size);
    return usp_glimpser_fetch(glimpser, text.start, size, units)
               ? usp_text_of_units(&weaver->runtime->captions, (struct usp_bytes){units, size},
                                   unit_size)
               : NULL;
}

/* Leaves the table's bytes to the caller to free. */
static struct usp_bytes table_of(struct usp_weaver *weaver, uint64_t bytes)
{
    const struct usp_cpython_layout *layout = &weaver->taker.glimpser.recipe.cpython.release.layout;
    uint64_t start = bytes + layout->bytes_data;
    uint64_t size = usp_remote_word(weaver->taker.remote, bytes + layout->bytes_size);
    return usp_remote_copy(weaver->taker.remote, (struct usp_range){start, start + size},
                           LARGEST_LINE_TABLE);
}

static bool is_as_glimpsed(struct usp_glimpser *glimpser, const struct usp_glimpsed *frame)
{
    usp_glimpser_forget(glimpser);
    return usp_cpython_view_code(glimpser, usp_glimpsed_code(frame)) &&
           usp_cpython_fingerprint(glimpser) == frame->fingerprint;
}

static bool is_alive(struct usp_glimpser *glimpser, uint64_t object)
{
    uint64_t references = usp_peek(glimpser, object) % USP_BIT(REFERENCE_BITS);
    return references && references <= UINT32_MAX;
}

static enum usp_finding describe(struct usp_weaver *weaver, const struct usp_glimpsed *frame,
                                 struct usp_caption *caption)
{
    struct usp_glimpser *glimpser = &weaver->taker.glimpser;
    const struct usp_cpython_release *release = &glimpser->recipe.cpython.release;
    const struct usp_cpython_layout *layout = &release->layout;
    uint64_t code = usp_glimpsed_code(frame);
    if (!is_as_glimpsed(glimpser, frame) || !usp_cpython_view_code(glimpser, code))
        return USP_FOUND_OTHER_CODE;
    uint64_t name = usp_viewed(glimpser, layout->code_name);
    uint64_t file = usp_viewed(glimpser, layout->code_file);
    struct usp_cpython_lines lines = {release->minor,
                                      table_of(weaver, usp_viewed(glimpser, layout->code_lines)),
                                      (uint32_t)usp_viewed(glimpser, layout->code_first_line)};
    caption->function = text_of(weaver, name);
    caption->file = text_of(weaver, file);
    /* The fingerprint vouches for the names of code that has been freed, but not for its table. */
    if (is_alive(glimpser, code))
        caption->line = usp_cpython_line(&lines, (int32_t)frame->position);
    free((void *)lines.table.data);
    if (!caption->function || !caption->file || !is_as_glimpsed(glimpser, frame))
        return USP_FOUND_OTHER_CODE;
    /* From 3.13, _Py_InitCleanup stands between a class's caller and its __init__. */
    return name == file && !strcmp(caption->function, "__init__") ? USP_FOUND_SHIM
                                                                  : USP_FOUND_FUNCTION;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    const struct usp_object *object = runtime->module->object;
    struct usp_cpython_recipe recipe = {
        .runtime = runtime->bias + usp_object_symbol_extent(object, "_PyRuntime").start,
        .code_type = runtime->bias + usp_object_symbol_extent(object, "PyCode_Type").start};
    if (!usp_runtime_is_64_bit(runtime, error) ||
        !usp_cpython_release_of(object, &recipe.release, error))
        return NULL;
    struct usp_weaver *weaver = USP_NEW(struct usp_weaver);
    weaver->taker.glimpser.recipe = (struct usp_recipe){USP_RECIPE_CPYTHON, .cpython = recipe};
    weaver->steps = (struct usp_glimpse_steps){usp_cpython_glimpse_begin, usp_cpython_glimpse_step};
    weaver->describe = describe;
    usp_weaver_init(weaver, runtime, usp_object_symbol_extent(object, "_PyEval_EvalFrameDefault"));
    return weaver;
}

const struct usp_runtime_kind usp_cpython = {
    .frame_kind = USP_KIND_PYTHON,
    .language = "Python",
    .file_names = {"python*", "libpython*"},
    .symbol = "Py_GetVersion",
    .needs_glimpses = true,
    .create = create,
    .destroy = usp_weaver_destroy,
    .weave = usp_weaver_weave,
};
