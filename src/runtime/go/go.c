/*
 * Go. Its frames are native ones, which its function table describes (cfi/go.c). But they lie on
 * two stacks. Each goroutine (a g) has its own, and each thread (an m) has the one that it started
 * on, which belongs to a special g called g0. C code, the vDSO and parts of the runtime run there.
 *
 *   goroutine's stack                       thread's stack
 *   goexit, main.f, cgocall, asmcgocall ──► asmcgocall, C code, crosscall2, cgocallback ──┐
 *   cgocallback, main.g, ...            ◄─────────────────────────────────────────────────┘
 *
 * Whichever stack is left has its SP saved in its g, as `sched.sp`. That gives the innermost switch
 * in each direction. cgocallback's two frames keep the earlier values, and so give the others. The
 * functions that call the vDSO keep the goroutine's SP in a register, which ordinary rows follow.
 *
 * This runtime only joins the stacks. Without it a walk stays on one of them.
 */
#include "base/alloc.h"
#include "runtime/go/walk.h"

static const struct usp_frame_kind frame_kind = {
    .name = "go", .language = "Go", .otlp_name = "go", .color = "blue", .interpreter_files = ""};

struct go {
    struct usp_runtime *runtime;
    struct usp_go_walk walk;
    struct usp_remote_capturer reader;
};

static bool is_in(const struct usp_module *module)
{
    return usp_pclntab_is_expected(module->object);
}

/* A layout that is not understood costs only the switches, so it is told of when one is met. */
static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    struct usp_pclntab *table = usp_pclntab_open(module->object);
    if (!table) {
        usp_fail(error, "its table of functions is damaged, or of an unknown release");
        return NULL;
    }
    struct usp_go_layout *layout = USP_NEW(struct usp_go_layout);
    usp_go_layout_read(module->object, table, layout);
    usp_pclntab_close(table);
    return layout;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    const struct usp_go_layout *layout = runtime->file->data;
    struct go *go = USP_NEW(struct go);
    go->runtime = runtime;
    go->reader.remote = &runtime->remote;
    if (layout->unknown_function)
        return go;
    struct usp_capture_config *config = &go->reader.capturer.config;
    *config = (struct usp_capture_config){.kind = USP_CAPTURE_GO, .go = layout->config};
    config->go.tls_slot += config->go.tls_slot ? runtime->bias : 0;
    config->go.crosscall2.start += runtime->bias;
    config->go.crosscall2.end += runtime->bias;
    runtime->config = config;
    return go;
}

static struct usp_plugin *begin_walk(void *state, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first)
{
    (void)snapshot;
    (void)moment;
    struct go *go = state;
    return usp_go_begin_walk(&go->walk, go->runtime, &go->reader, first);
}

static void explain_gap(struct usp_runtime *runtime)
{
    const struct usp_go_layout *layout = runtime->file->data;
    if (runtime->file->module->object->arch->word_size != sizeof(uint64_t)) {
        usp_runtime_note_gap(runtime, "a thread's two stacks are joined only in 64-bit programs");
    } else if (layout->unknown_function) {
        USP_AUTO_FREE char *cause =
            usp_format("runtime.%s in %s is not understood; its release may need a newer Unspool",
                       layout->unknown_function, runtime->file->module->identity.path);
        usp_runtime_note_gap(runtime, cause);
    } else if (runtime->moment.lacks_captures) {
        usp_runtime_note_gap(runtime, "the perf engine copies only one of a thread's two stacks; "
                                      "use --engine ebpf or ptrace");
    } else {
        usp_runtime_note_gap(runtime, "the program had only just been found, or the thread's "
                                      "other stack could not be read");
    }
}

static bool end_walk(void *state, struct usp_stack *stack)
{
    struct go *go = state;
    if (stack->end == USP_END_RUNTIME_FRAMES_MISSING)
        explain_gap(go->runtime);
    return go->walk.has_read_process;
}

const struct usp_runtime_kind usp_go = {
    .frame_kind = &frame_kind,
    .is_in = is_in,
    .is_ready_when_mapped = true,
    .only_joins_stacks = true,
    .read_file = read_file,
    .free_file = free,
    .create = create,
    .destroy = free,
    .begin_walk = begin_walk,
    .end_walk = end_walk,
};
