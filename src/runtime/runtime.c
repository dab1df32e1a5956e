#include "base/clock.h"
#include "runtime/kind.h"

static const struct usp_runtime_kind *const kinds[] = {&usp_hotspot};

void usp_runtime_deinit(struct usp_runtime *runtime)
{
    if (runtime->kind && runtime->state)
        runtime->kind->destroy(runtime->state);
    usp_captions_deinit(&runtime->captions);
    free(runtime->warning);
    *runtime = (struct usp_runtime){.remote = runtime->remote};
}

struct sighting {
    const struct usp_runtime_kind *kind;
    struct usp_module *module;
    uint64_t bias;
};

static struct sighting first_in(const struct usp_space *space)
{
    uint64_t file_address;
    USP_EACH (mapping, space->mappings)
        for (size_t i = 0; i < USP_COUNT(kinds); i++)
            if (kinds[i]->is_in(mapping->module) &&
                usp_mapping_file_address(mapping, mapping->addresses.start, &file_address))
                return (struct sighting){kinds[i], mapping->module,
                                         mapping->addresses.start - file_address};
    return (struct sighting){0};
}

static void search(struct usp_runtime *runtime, const struct usp_space *space)
{
    struct sighting found = first_in(space);
    /* One file can come back as another module, when the mappings are read anew. */
    if (found.kind != runtime->kind || found.bias != runtime->bias) {
        usp_runtime_deinit(runtime);
        runtime->calm_since_ns = found.kind ? usp_now_ns() : 0;
    }
    runtime->kind = found.kind;
    runtime->module = found.module;
    runtime->bias = found.bias;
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
    if (!runtime->kind) {
        usp_walk(walker, snapshot, stack);
        return false;
    }
    if (!runtime->was_tried) {
        runtime->was_tried = true;
        runtime->state = runtime->kind->create(runtime, NULL);
    }
    if (!runtime->state) {
        size_t first = stack->count;
        usp_walk(walker, snapshot, stack);
        if (!runtime->warning && meets_generated_code(space, stack, first))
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
