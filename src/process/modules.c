#include "process/modules.h"

#include "base/clock.h"
#include "runtime/recognition.h"

#include <errno.h>

enum {
    /* A program that was sampled may well run again, and generated code may get its names late. */
    SAMPLED_IDLE_S = 30,
};

struct usp_module_state *usp_module_state(struct usp_module *module)
{
    if (!module->user_data) {
        struct usp_module_state *state = module->user_data = USP_NEW(struct usp_module_state);
        state->reference_count = 1; /* the cache's */
    }
    return module->user_data;
}

struct usp_module *usp_module_retain(struct usp_module *module)
{
    if (module)
        usp_module_state(module)->reference_count++;
    return module;
}

void usp_module_release(struct usp_module *module)
{
    struct usp_module_state *state = module ? usp_module_state(module) : NULL;
    if (!state || --state->reference_count)
        return;
    usp_runtime_files_free(state->runtimes);
    free(state);
    usp_module_destroy(module);
}

void usp_modules_init(struct usp_modules *modules, struct usp_file_finder files,
                      const struct usp_module_finder *finder)
{
    *modules = (struct usp_modules){.files = files};
    struct usp_module_finder usual = usp_file_finder_interface(&modules->files);
    modules->cache = usp_module_cache_create(finder ?: &usual);
    sh_new_strdup(modules->builds);
}

static bool release(void *context, struct usp_module *module)
{
    (void)context;
    usp_module_state(module)->is_evicted = true;
    usp_module_release(module);
    return true;
}

void usp_modules_deinit(struct usp_modules *modules)
{
    shfree(modules->builds);
    usp_module_cache_sift(modules->cache, release, NULL);
    usp_module_cache_destroy(modules->cache);
    usp_file_finder_deinit(&modules->files);
}

/*
 * One inode may hold several programs in turn. And if a process ended before its file could be
 * opened, the next one to map that file may last long enough.
 */
static bool is_worth_reopening(const struct usp_module *module)
{
    const struct usp_module_identity *identity = &module->identity;
    return module->object ? usp_object_file_has_changed(module->object)
                          : module->tried && (identity->is_32_bit_vdso || identity->build_id.size ||
                                              identity->inode);
}

/* `time_ns` is by CLOCK_MONOTONIC. A file from the future tells nothing. */
static bool was_modified_since(const struct usp_object *object, uint64_t time_ns)
{
    uint64_t age_ns = usp_clock_ns(CLOCK_REALTIME) - usp_nanoseconds(object->modified);
    return time_ns && age_ns < usp_now_ns() - time_ns;
}

/* From malloc. */
static char *build_key(const struct usp_module *module)
{
    char build_id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&module->object->build_id, build_id);
    return usp_format("%s %s", build_id, module->identity.path);
}

/* Each container has its own inode for one build of a file. The first that is met serves them all.
 */
static struct usp_module *first_of_build(struct usp_modules *modules, struct usp_module *module)
{
    USP_AUTO_FREE char *key = build_key(module);
    struct usp_module *first = shget(modules->builds, key);
    if (first == module || (first && !usp_object_file_has_changed(first->object)))
        return first;
    shput(modules->builds, key, module);
    return module;
}

struct usp_module *usp_modules_open_live(struct usp_modules *modules,
                                         const struct usp_mapping_event *mapping)
{
    struct usp_module_identity identity = usp_identity_at(mapping->identity, mapping->addresses);
    struct usp_module *module = usp_module_cache_get(modules->cache, &identity);
    if (is_worth_reopening(module)) {
        usp_module_cache_retire(modules->cache, module);
        module = usp_module_cache_get(modules->cache, &identity);
    }
    modules->files.live_pid = identity.pid;
    modules->files.live_addresses = mapping->addresses;
    if (!module->tried && usp_module_open(module) && modules->files.is_frugal)
        usp_object_release_pages(module->object);
    if (module->object && !identity.build_id.size) {
        identity.is_overwritten = was_modified_since(module->object, mapping->time_ns);
        if (identity.is_overwritten)
            module = usp_module_cache_get(modules->cache, &identity);
        else if (identity.inode && module->object->build_id.size)
            module = first_of_build(modules, module);
    }
    usp_module_state(module)->last_mapped_ns = modules->swept_at_ns;
    return module;
}

struct reading {
    struct usp_modules *modules;
    bool doubts_files;
    struct usp_space *space;
    uint64_t done_up_to;
};

static void read_mapping(void *context, const struct usp_mapping_event *found)
{
    struct reading *reading = context;
    struct usp_module_identity identity = usp_identity_at(found->identity, found->addresses);
    struct usp_mapping mapping = {found->addresses, found->offset, NULL};
    usp_space_unmap(reading->space,
                    (struct usp_range){reading->done_up_to, found->addresses.start});
    reading->done_up_to = found->addresses.end;
    const struct usp_mapping *old = usp_space_find(reading->space, found->addresses.start);
    if (old && !reading->doubts_files)
        mapping.module = usp_module_cache_get(reading->modules->cache, &identity);
    if (!old || old->module != mapping.module)
        mapping.module = usp_modules_open_live(reading->modules, found);
    if (!old || memcmp(old, &mapping, sizeof mapping) != 0)
        usp_space_map(reading->space, mapping);
}

bool usp_modules_read_mappings(struct usp_modules *modules, struct usp_task_id task,
                               bool doubts_files, struct usp_space *space)
{
    struct reading reading = {modules, doubts_files, space, 0};
    if (!usp_proc_mappings(task, read_mapping, &reading))
        return false;
    /* A process that is ending shows none, but its last samples still need those that it had. */
    if (!reading.done_up_to) {
        errno = ESRCH;
        return false;
    }
    usp_space_unmap(space, (struct usp_range){reading.done_up_to, UINT64_MAX});
    return true;
}

struct usp_runtime_file *usp_module_runtimes(struct usp_module *module, bool only_off_stack)
{
    struct usp_module_state *state = usp_module_state(module);
    if (!state->was_searched_for_runtimes && usp_module_open(module)) {
        state->runtimes = usp_runtime_files_of(module, only_off_stack);
        /* No stack passes through most files, so their pages need not stay. */
        if (module->object->device)
            usp_object_release_pages(module->object);
    }
    state->was_searched_for_runtimes = true;
    return state->runtimes;
}

bool usp_module_may_hold_runtime(struct usp_module *module)
{
    const struct usp_module_state *state = usp_module_state(module);
    return module->object && (!state->was_searched_for_runtimes || state->runtimes);
}

void usp_modules_mark(const struct usp_space *space, uint64_t now_ns)
{
    USP_EACH (mapping, space->mappings)
        usp_module_state(mapping->module)->last_mapped_ns = now_ns;
}

static bool evict_if_idle(void *context, struct usp_module *module)
{
    struct usp_modules *modules = context;
    struct usp_module_state *state = usp_module_state(module);
    const struct usp_object *object = module->object;
    state->last_mapped_ns = state->last_mapped_ns ?: modules->swept_at_ns - 1;
    uint64_t idle_ns = modules->swept_at_ns - state->last_mapped_ns;
    bool may_run_again = state->number && idle_ns && idle_ns < SAMPLED_IDLE_S * USP_NS_PER_S &&
                         !(object && usp_object_file_is_deleted(object));
    if (!idle_ns || may_run_again) {
        if (state->number && modules->files.is_frugal)
            usp_object_release_pages(object);
        return false;
    }
    USP_AUTO_FREE char *key = object ? build_key(module) : NULL;
    if (key && shget(modules->builds, key) == module)
        (void)shdel(modules->builds, key);
    if (object && usp_object_is_copied(object) && object->device)
        modules->files.copied_size -= USP_MIN(object->image.size, modules->files.copied_size);
    return release(NULL, module);
}

void usp_modules_evict(struct usp_modules *modules, uint64_t now_ns)
{
    modules->swept_at_ns = now_ns;
    usp_module_cache_sift(modules->cache, evict_if_idle, modules);
}
