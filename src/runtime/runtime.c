#include "base/clock.h"
#include "runtime/kind.h"

static const struct usp_runtime_kind *const kinds[] = {&usp_hotspot};

void usp_runtime_deinit(struct usp_runtime *runtime)
{
    if (runtime->state)
        runtime->kind->destroy(runtime->state);
    usp_captions_deinit(&runtime->captions);
    free(runtime->warning);
    *runtime = (struct usp_runtime){.remote = runtime->remote};
}

static const struct usp_runtime_kind *kind_in(const struct usp_mapping *mapping, uint64_t *bias)
{
    uint64_t file_address;
    for (size_t i = 0; i < USP_COUNT(kinds); i++) {
        if (kinds[i]->is_in(mapping->module) &&
            usp_mapping_file_address(mapping, mapping->addresses.start, &file_address)) {
            *bias = mapping->addresses.start - file_address;
            return kinds[i];
        }
    }
    return NULL;
}

static void search(struct usp_runtime *runtime, const struct usp_space *space)
{
    const struct usp_runtime_kind *kind = NULL;
    struct usp_module *module = NULL;
    uint64_t bias = 0;
    for (size_t i = 0; !kind && i < arrlenu(space->mappings); i++)
        if ((kind = kind_in(&space->mappings[i], &bias)))
            module = space->mappings[i].module;
    /* One file can come back as another module, when the mappings are read anew. */
    if (kind != runtime->kind || bias != runtime->bias)
        usp_runtime_deinit(runtime);
    if (kind && !runtime->kind)
        runtime->calm_since_ns = usp_now_ns();
    runtime->kind = kind;
    runtime->module = module;
    runtime->bias = bias;
    runtime->stamp = space->stamp;
    runtime->mapping_count = arrlenu(space->mappings);
}

static bool meets_generated_code(const struct usp_space *space, const struct usp_stack *stack,
                                 size_t first)
{
    for (size_t i = first; i < stack->count; i++) {
        const struct usp_mapping *mapping =
            usp_space_find(space, usp_frame_instruction(&stack->frames[i]));
        if (mapping && usp_mapping_is_generated(mapping))
            return true;
    }
    return false;
}

/* A runtime that runs code of its own making has finished loading, so this verdict stands. */
static void try_for_good(struct usp_runtime *runtime)
{
    struct usp_error error;
    runtime->state = runtime->kind->create(runtime, &error);
    if (!runtime->state)
        runtime->warning = usp_format("no %s from %s: %s", runtime->kind->frames,
                                      runtime->module->identity.path, error.message);
}

bool usp_runtime_walk(struct usp_runtime *runtime, struct usp_walker *walker,
                      const struct usp_snapshot *snapshot, uint64_t time_ns,
                      struct usp_stack *stack)
{
    const struct usp_space *space = snapshot->space;
    if (runtime->stamp != space->stamp || runtime->mapping_count != arrlenu(space->mappings))
        search(runtime, space);
    if (runtime->kind && !runtime->was_tried) {
        runtime->was_tried = true;
        runtime->state = runtime->kind->create(runtime, NULL);
    }
    if (!runtime->state) {
        size_t first = stack->count;
        usp_walk(walker, snapshot, stack);
        if (runtime->kind && !runtime->warning && meets_generated_code(space, stack, first))
            try_for_good(runtime);
        if (!runtime->state)
            return false;
        stack->count = first;
    }
    bool has_read = runtime->kind->walk(runtime->state, walker, snapshot, time_ns, stack);
    if (stack->end == USP_END_CODE_REPLACED)
        runtime->calm_since_ns += (usp_now_ns() - runtime->calm_since_ns) / 2;
    return has_read;
}

const char *usp_runtime_thread_name(struct usp_runtime *runtime, int32_t tid)
{
    return runtime->state ? runtime->kind->thread_name(runtime->state, tid) : NULL;
}
