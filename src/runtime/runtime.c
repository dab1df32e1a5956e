#include "base/clock.h"
#include "base/prefix.h"
#include "object/symbols.h"
#include "runtime/kind.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

/* A process is taken for the first that it holds. Those whose code has no unwind tables lead. */
static const struct usp_runtime_kind *const kinds[] = {&usp_hotspot, &usp_v8, &usp_cpython,
                                                       &usp_ruby};

void usp_runtime_deinit(struct usp_runtime *runtime)
{
    if (runtime->kind && runtime->state)
        runtime->kind->destroy(runtime->state);
    usp_frame_infos_deinit(&runtime->infos);
    free(runtime->warning);
    *runtime = (struct usp_runtime){.remote = runtime->remote};
}

static bool has_name_of(const struct usp_runtime_kind *kind, const char *path)
{
    const char *name = basename(path);
    for (const char *const *pattern = kind->file_names; *pattern; pattern++)
        if (*name == **pattern && !fnmatch(*pattern, name, 0))
            return true;
    return false;
}

static const struct usp_runtime_kind *kind_named_like(const char *path)
{
    for (size_t i = 0; i < USP_COUNT(kinds); i++)
        if (has_name_of(kinds[i], path))
            return kinds[i];
    return NULL;
}

bool usp_runtime_file_needs_capture(const char *path)
{
    const struct usp_runtime_kind *kind = kind_named_like(path);
    return kind && kind->needs_capture;
}

/* The search is costly, and a JIT's mappings change often. */
static bool defines_symbol(const struct usp_runtime_kind *kind, struct usp_module *module)
{
    if (!module->runtime.was_sought)
        module->runtime.is_there =
            !kind->symbol || usp_object_symbol_extent(module->object, kind->symbol).start;
    module->runtime.was_sought = true;
    return module->runtime.is_there;
}

struct sighting {
    const struct usp_runtime_kind *kind;
    struct usp_module *module;
    uint64_t bias;
    uint64_t size;
};

static struct sighting first_in(const struct usp_space *space)
{
    struct sighting found = {0};
    uint64_t file_address;
    for (size_t i = 0; i < USP_COUNT(kinds) && !found.kind; i++) {
        USP_EACH (mapping, space->mappings) {
            if (!has_name_of(kinds[i], mapping->module->identity.path) ||
                !usp_mapping_file_address(mapping, mapping->addresses.start, &file_address) ||
                !defines_symbol(kinds[i], mapping->module))
                continue;
            /* V8 maps a small part of its file a second time. */
            uint64_t size = mapping->addresses.end - mapping->addresses.start;
            if (size > found.size)
                found = (struct sighting){kinds[i], mapping->module,
                                          mapping->addresses.start - file_address, size};
        }
    }
    return found;
}

static void search(struct usp_runtime *runtime, const struct usp_space *space)
{
    static _Atomic uint64_t last_serial;
    struct sighting found = first_in(space);
    /* One file can come back as another module, when the mappings are read anew. */
    if (found.kind != runtime->kind || found.bias != runtime->bias) {
        usp_runtime_deinit(runtime);
        runtime->calm_since_ns = found.kind ? usp_now_ns() : 0;
        runtime->serial = found.kind ? ++last_serial : 0;
    }
    runtime->kind = found.kind;
    runtime->module = found.module;
    runtime->bias = found.bias;
    runtime->stamp = space->stamp;
    runtime->mapping_count = arrlenu(space->mappings);
}

void usp_runtime_warn(struct usp_runtime *runtime, const char *format, ...)
{
    struct usp_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    if (!runtime->warning)
        runtime->warning =
            usp_format("no %s frames from %s: %s", runtime->kind->frame_kind->language,
                       runtime->module->identity.path, cause.message);
}

void usp_runtime_note_late_read(struct usp_runtime *runtime)
{
    runtime->calm_since_ns += (usp_now_ns() - runtime->calm_since_ns) / 2;
}

uint32_t usp_runtime_unknown_info(struct usp_runtime *runtime)
{
    return usp_frame_infos_add(&runtime->infos,
                               (struct usp_frame_info){.kind = runtime->kind->frame_kind});
}

uint32_t usp_runtime_stub_info(struct usp_runtime *runtime, const char *name)
{
    struct usp_frame_info info = {.function = usp_frame_infos_text(&runtime->infos, name),
                                  .kind = runtime->kind->frame_kind,
                                  .traits.execution = USP_EXECUTION_STUB};
    return usp_frame_infos_add(&runtime->infos, info);
}

bool usp_runtime_is_64_bit(const struct usp_runtime *runtime, struct usp_error *error)
{
    const struct usp_arch *arch = runtime->module->object->arch;
    return arch->word_size == sizeof(uint64_t) ||
           usp_fail(error, "it is for %s, and only x86-64 and aarch64 are read", arch->name);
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

static void try_for_good(struct usp_runtime *runtime)
{
    enum {
        MOST_EARLY_TRIES = 100
    };
    struct usp_error error;
    runtime->state = runtime->kind->create(runtime, &error);
    if (!runtime->state && !(runtime->is_starting && ++runtime->early_tries < MOST_EARLY_TRIES))
        usp_runtime_warn(runtime, "%s", error.message);
}

static void try_first(struct usp_runtime *runtime)
{
    runtime->was_tried = true;
    if (runtime->kind->symbol) /* its file tells all */
        try_for_good(runtime);
    else
        runtime->state = runtime->kind->create(runtime, NULL);
}

bool usp_runtime_walk(struct usp_runtime *runtime, struct usp_walker *walker,
                      const struct usp_snapshot *snapshot, const struct usp_moment *moment,
                      struct usp_stack *stack)
{
    const struct usp_space *space = snapshot->space;
    if (runtime->stamp != space->stamp || runtime->mapping_count != arrlenu(space->mappings))
        search(runtime, space);
    if (runtime->kind && !runtime->was_tried)
        try_first(runtime);
    if (!runtime->kind || !runtime->kind->walk) {
        usp_walk(walker, snapshot, stack);
        return false;
    }
    if (!runtime->state) {
        size_t first = stack->count;
        usp_walk(walker, snapshot, stack);
        /* A runtime that runs code of its own making has finished loading, or nearly. */
        if (!runtime->warning && meets_generated_code(space, stack, first))
            try_for_good(runtime);
        if (!runtime->state)
            return false;
        stack->count = first;
    }
    bool has_read = runtime->kind->walk(runtime->state, walker, snapshot, moment, stack);
    if (stack->end == USP_END_CODE_REPLACED)
        usp_runtime_note_late_read(runtime);
    return has_read;
}

bool usp_runtime_merge(struct usp_runtime *runtime, const struct usp_moment *moment, size_t first,
                       struct usp_stack *stack)
{
    return runtime->state && runtime->kind->merge && first < stack->count &&
           runtime->kind->merge(runtime->state, moment, first, stack);
}

const char *usp_runtime_thread_name(struct usp_runtime *runtime, int32_t tid)
{
    return runtime->state && runtime->kind->thread_name
               ? runtime->kind->thread_name(runtime->state, tid)
               : NULL;
}
