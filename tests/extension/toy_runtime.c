/* A runtime that only the tests know: the interpreter of tests/programs/toy.c. */
#include "object/symbols.h"
#include "runtime/runtime.h"

enum {
    MOST_FRAMES = 16
};

/* As the interpreter has it. */
struct toy_frame {
    uint64_t caller;
    uint64_t line;
    char name[16];
};

/* In the file's own addresses. */
struct toy_file {
    uint64_t innermost; /* the variable that leads to the frames */
    struct usp_range evaluator;
};

static const struct usp_frame_kind toy_frames = {
    .name = "toy",
    .language = "Toy <Script>",
    .otlp_name = "toyvm",
    .color = "purple",
    .interpreter_files = "toy",
    .is_off_stack = true,
    .names_need_file = true,
};

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    (void)error;
    struct toy_file *file = USP_NEW(struct toy_file);
    file->innermost = usp_object_symbol_extent(module->object, "toy_innermost").start;
    file->evaluator = usp_object_symbol_extent(module->object, "toy_evaluate");
    return file;
}

/* It keeps nothing of a process. */
static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    return runtime;
}

static void destroy(void *state)
{
    (void)state;
}

/* Each call of the evaluator runs one frame. */
static bool merge(void *state, const struct usp_moment *moment, size_t first,
                  struct usp_stack *stack)
{
    struct usp_runtime *runtime = state;
    const struct toy_file *file = runtime->file->data;
    uint64_t address = usp_moment_is_still(moment)
                           ? usp_remote_word(&runtime->remote, runtime->bias + file->innermost)
                           : 0;
    size_t count = 0;
    for (size_t i = first;
         address && i < stack->count && count < MOST_FRAMES && stack->count < USP_MAX_FRAMES; i++) {
        if (!usp_range_holds(file->evaluator,
                             usp_frame_instruction(&stack->frames[i]) - runtime->bias))
            continue;
        struct toy_frame frame = {0};
        usp_remote_bytes(&runtime->remote, address, sizeof frame - 1, &frame);
        struct usp_frame_info info = {.function = usp_frame_infos_text(runtime->infos, frame.name),
                                      .file = usp_frame_infos_text(runtime->infos, "story.toy"),
                                      .kind = &toy_frames,
                                      .line = (uint32_t)frame.line,
                                      .traits.execution = USP_EXECUTION_INTERPRETED};
        memmove(&stack->frames[i + 1], &stack->frames[i],
                (stack->count++ - i) * sizeof *stack->frames);
        stack->frames[i].via = USP_VIA_RUNTIME;
        stack->frames[i++].info = usp_frame_infos_add(runtime->infos, info);
        address = frame.caller;
        count++;
    }
    return count;
}

const struct usp_runtime_kind toy_runtime = {
    .frame_kind = &toy_frames,
    .symbols = {"toy_innermost"},
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = destroy,
    .merge = merge,
};
