#include "process/runtimes.h"

#include "base/clock.h"
#include "object/code_layout.h"
#include "runtime/recognition.h"
#include "walk/row_choice.h"

enum {
    MOST_EARLY_TRIES = 100,
    MOST_RUNTIMES = 64, /* in one process, which only a crafted core has */
};

static struct usp_runtime *create(struct usp_runtimes *runtimes, struct usp_runtime_file *file,
                                  uint64_t bias)
{
    struct usp_runtime *runtime = USP_NEW(struct usp_runtime);
    uint64_t id = bias + file->rank + 1 + file->module->object->image.size * USP_HASH_MULTIPLIER;
    *runtime =
        (struct usp_runtime){.file = file, .bias = bias, .id = id, .infos = &runtimes->infos};
    usp_module_retain(file->module);
    return runtime;
}

static void destroy_all(struct usp_runtime **all)
{
    USP_EACH (entry, all) {
        struct usp_runtime *runtime = *entry;
        if (runtime->state)
            runtime->file->kind->destroy(runtime->state);
        usp_module_release(runtime->file->module);
        free(runtime->warning);
        free(runtime->gap_note);
        free(runtime);
    }
    arrfree(all);
}

void usp_runtimes_deinit(struct usp_runtimes *runtimes)
{
    destroy_all(runtimes->all);
    usp_frame_infos_deinit(&runtimes->infos);
    *runtimes = (struct usp_runtimes){0};
}

void usp_runtimes_fork(const struct usp_runtimes *parent, int32_t parent_pid,
                       struct usp_runtimes *child)
{
    USP_EACH (entry, parent->all) {
        struct usp_runtime *runtime = create(child, (*entry)->file, (*entry)->bias);
        runtime->parent_pid = parent_pid;
        arrput(child->all, runtime);
    }
}

/* Where a process has loaded a runtime's file. */
struct load {
    struct usp_runtime_file *file;
    uint64_t bias;
    struct usp_range mapping;
};

static uint64_t size_of(const struct load *load)
{
    return load->mapping.end - load->mapping.start;
}

/* V8 maps a small part of its file a second time, so the largest mapping of a file counts. */
static void add_load(struct load **loads, struct load load)
{
    size_t place = 0;
    USP_EACH (other, *loads) {
        if (other->file->kind == load.file->kind &&
            !strcmp(other->file->module->identity.path, load.file->module->identity.path)) {
            *other = size_of(other) < size_of(&load) ? load : *other;
            return;
        }
        place += other->file->rank <= load.file->rank;
    }
    if (arrlenu(*loads) < MOST_RUNTIMES)
        arrins(*loads, place, load);
}

/* Returns an stb_ds array. */
static struct load *find_loads(const struct usp_space *space, bool has_memory)
{
    struct load *loads = NULL;
    USP_EACH (mapping, space->mappings) {
        struct usp_runtime_file *files = has_memory || mapping->module->tried
                                             ? usp_module_runtimes(mapping->module, !has_memory)
                                             : NULL;
        struct usp_range addresses = mapping->addresses;
        uint64_t file_address;
        if (!files || !usp_mapping_file_address(mapping, addresses.start, &file_address))
            continue;
        USP_EACH (file, files)
            add_load(&loads, (struct load){file, addresses.start - file_address, addresses});
    }
    return loads;
}

/* One file can come back as another module, when the mappings are read anew. */
static bool is_same(const struct usp_runtime *runtime, const struct load *load)
{
    const struct usp_object *ours = runtime->file->module->object;
    const struct usp_object *its = load->file->module->object;
    return runtime->file->kind == load->file->kind && runtime->bias == load->bias &&
           !memcmp(&ours->build_id, &its->build_id, sizeof ours->build_id) &&
           usp_code_layouts_match(usp_code_layout(ours), usp_code_layout(its));
}

/* Takes the instance for that load out of `old`, or returns NULL. */
static struct usp_runtime *take_over(struct usp_runtime **old, const struct load *load)
{
    for (size_t i = 0; i < arrlenu(old); i++) {
        struct usp_runtime *runtime = old[i];
        if (!is_same(runtime, load))
            continue;
        if (runtime->file->was_read)
            usp_runtime_file_read(load->file);
        if (!runtime->file->problem != !load->file->problem)
            continue;
        struct usp_module *earlier = runtime->file->module;
        runtime->file = load->file;
        usp_module_retain(load->file->module);
        usp_module_release(earlier);
        arrdelswap(old, i);
        return runtime;
    }
    return NULL;
}

static void update(struct usp_runtimes *runtimes, const struct usp_space *space, bool has_memory,
                   size_t opened_count)
{
    if (runtimes->is_current && runtimes->opened_count == opened_count)
        return;
    runtimes->is_current = true;
    runtimes->opened_count = opened_count;
    struct usp_runtime **old = runtimes->all;
    runtimes->all = NULL;
    struct load *loads = find_loads(space, has_memory);
    USP_EACH (load, loads) {
        struct usp_runtime *runtime =
            take_over(old, load) ?: create(runtimes, load->file, load->bias);
        runtime->mapping = load->mapping;
        arrput(runtimes->all, runtime);
    }
    arrfree(loads);
    destroy_all(old);
}

/* A search goes through all mappings, so one for each new mapping would take quadratic time. */
void usp_runtimes_note_mapping(struct usp_runtimes *runtimes, struct usp_range addresses,
                               struct usp_module *module)
{
    if (module && usp_module_may_hold_runtime(module))
        runtimes->is_current = false;
    USP_EACH (entry, runtimes->all) {
        struct usp_range common = usp_range_within((*entry)->mapping, addresses);
        runtimes->is_current &= common.start >= common.end;
    }
}

void usp_runtimes_update(struct usp_runtimes *runtimes, const struct usp_space *space)
{
    update(runtimes, space, true, 0);
}

void usp_runtimes_update_from_files(struct usp_runtimes *runtimes, const struct usp_space *space,
                                    size_t opened_count)
{
    update(runtimes, space, false, opened_count);
}

/* A process that ends while it is being read looks as if parts of its runtime were missing. */
static bool has_lost_memory(const struct usp_runtime *runtime)
{
    uint8_t byte;
    return !usp_moment_is_still(&runtime->moment) &&
           !usp_remote_bytes(&runtime->remote, runtime->mapping.start, sizeof byte, &byte).size;
}

/* The first try may come before the runtime has started, so only a later failure is told of. */
static void try_to_understand(struct usp_runtime *runtime)
{
    struct usp_runtime_file *file = runtime->file;
    runtime->try_count++;
    usp_runtime_file_read(file);
    if (file->problem)
        return usp_runtime_warn(runtime, "%s", file->problem);
    struct usp_error error;
    runtime->state = file->kind->create(runtime, &error);
    if (runtime->state || runtime->try_count <= (runtime->is_starting ? MOST_EARLY_TRIES : 1))
        return;
    usp_runtime_warn(runtime, "%s",
                     has_lost_memory(runtime)
                         ? "its process has ended, or its memory may not be read"
                         : error.message);
}

void usp_runtimes_prepare(struct usp_runtimes *runtimes)
{
    USP_EACH (entry, runtimes->all)
        if (!(*entry)->try_count && (*entry)->file->kind->is_ready_when_mapped)
            try_to_understand(*entry);
}

bool usp_runtimes_need_captures(const struct usp_runtimes *runtimes)
{
    USP_EACH (entry, runtimes->all)
        if ((*entry)->file->kind->needs_captures)
            return true;
    return false;
}

void usp_runtimes_begin_sample(struct usp_runtimes *runtimes, const struct usp_remote *remote,
                               const struct usp_moment *moment, const struct usp_capture *captures,
                               size_t capture_count)
{
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        runtime->remote = *remote;
        runtime->moment = *moment;
        runtime->has_gap = false;
        runtime->calm_since_ns = runtime->calm_since_ns ?: usp_now_ns();
        for (size_t i = 0; i < capture_count; i++)
            if (captures[i].runtime_id == runtime->id)
                runtime->moment.capture = captures[i];
        /* A runtime that generates no code gives no sign of having started, so each sample tries.
         */
        if (!runtime->try_count ||
            (!runtime->state && !runtime->warning && !runtime->file->kind->begin_walk))
            try_to_understand(runtime);
        if (runtime->state && runtime->file->kind->note_sample)
            runtime->file->kind->note_sample(runtime->state, &runtime->moment);
    }
}

/* One plug-in for the walker, which hands each frame to the runtime that owns it. */
struct dispatcher {
    struct usp_plugin plugin;
    size_t count;
    struct member {
        struct usp_runtime *runtime;
        struct usp_plugin *plugin;
    } members[MOST_RUNTIMES];
};

static bool any_owns(const struct usp_plugin *plugin, uint64_t address)
{
    const struct dispatcher *dispatcher = (const struct dispatcher *)plugin;
    for (size_t i = 0; i < dispatcher->count; i++)
        if (dispatcher->members[i].plugin->owns(dispatcher->members[i].plugin, address))
            return true;
    return false;
}

/* Some plug-ins claim all generated code. Such a one gives way to a later one unless it is sure. */
static enum usp_end walk_with_owner(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    const struct dispatcher *dispatcher = (const struct dispatcher *)plugin;
    uint64_t address = usp_frame_instruction(usp_slow_path_frame(path));
    const struct member *owner = NULL;
    for (size_t i = 0; i < dispatcher->count; i++) {
        const struct member *member = &dispatcher->members[i];
        if (!member->plugin->owns(member->plugin, address))
            continue;
        const struct usp_runtime_kind *kind = owner ? owner->runtime->file->kind : NULL;
        if (kind && (!kind->has_code_at || kind->has_code_at(owner->runtime->state, address)))
            break;
        owner = member;
    }
    return owner ? owner->plugin->walk(owner->plugin, path) : usp_slow_path_step(path);
}

static bool any_resumes(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    const struct dispatcher *dispatcher = (const struct dispatcher *)plugin;
    for (size_t i = 0; i < dispatcher->count; i++) {
        struct usp_plugin *member = dispatcher->members[i].plugin;
        if (member->resume && member->resume(member, path))
            return true;
    }
    return false;
}

static bool walk_once(struct usp_runtimes *runtimes, struct usp_walker *walker,
                      const struct usp_snapshot *snapshot, struct usp_stack *stack)
{
    struct dispatcher dispatcher;
    dispatcher.plugin = (struct usp_plugin){any_owns, walk_with_owner, any_resumes};
    dispatcher.count = 0;
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        const struct usp_runtime_kind *kind = runtime->file->kind;
        if (runtime->state && kind->begin_walk)
            dispatcher.members[dispatcher.count++] =
                (struct member){runtime, kind->begin_walk(runtime->state, snapshot,
                                                          &runtime->moment, stack->count)};
    }
    if (!dispatcher.count) {
        usp_walk(walker, snapshot, stack);
        return false;
    }
    struct usp_snapshot with_plugin = *snapshot;
    with_plugin.plugin = dispatcher.count == 1 ? dispatcher.members->plugin : &dispatcher.plugin;
    usp_walk(walker, &with_plugin, stack);
    bool has_read = false;
    for (size_t i = 0; i < dispatcher.count; i++) {
        struct usp_runtime *runtime = dispatcher.members[i].runtime;
        if (runtime->file->kind->end_walk)
            has_read |= runtime->file->kind->end_walk(runtime->state, stack);
        if (stack->end == USP_END_CODE_REPLACED)
            usp_runtime_note_late_read(runtime);
    }
    return has_read;
}

/* Whether a frame is in generated code that no runtime has named. */
static bool meets_unnamed_code(const struct usp_runtimes *runtimes, const struct usp_space *space,
                               const struct usp_stack *stack, size_t first)
{
    for (size_t i = first; i < stack->count; i++) {
        const struct usp_frame *frame = &stack->frames[i];
        const struct usp_mapping *mapping = usp_space_find(space, usp_frame_instruction(frame));
        const struct usp_frame_info *info = usp_frame_info_at(&runtimes->infos, frame->info);
        if (mapping && usp_mapping_is_generated(mapping) && !(info && info->function))
            return true;
    }
    return false;
}

bool usp_runtimes_walk(struct usp_runtimes *runtimes, struct usp_walker *walker,
                       const struct usp_snapshot *snapshot, struct usp_stack *stack)
{
    USP_EACH (runtime, runtimes->all)
        (*runtime)->urgent_count -= (*runtime)->urgent_count > 0;
    size_t first = stack->count;
    bool has_read = walk_once(runtimes, walker, snapshot, stack);
    bool has_learnt = false;
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        /* A runtime that runs code of its own making has finished starting, or nearly. */
        if (runtime->state || runtime->warning ||
            !meets_unnamed_code(runtimes, snapshot->space, stack, first))
            continue;
        try_to_understand(runtime);
        has_learnt |= runtime->state != NULL;
    }
    if (!has_learnt)
        return has_read;
    stack->count = first;
    return walk_once(runtimes, walker, snapshot, stack);
}

bool usp_runtimes_merge(struct usp_runtimes *runtimes, const struct usp_stack *native, size_t first,
                        struct usp_stack *merged)
{
    bool is_copied = false;
    bool has_merged = false;
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        if (!runtime->state || !runtime->file->kind->merge || first >= native->count)
            continue;
        if (!is_copied)
            usp_stack_assign(native, merged);
        is_copied = true;
        has_merged |= runtime->file->kind->merge(runtime->state, &runtime->moment, first, merged);
    }
    return has_merged;
}

/*
 * Python's -X perf calls the evaluator through generated code, which a perf map or a jitdump names.
 * That stands for its frames.
 */
static bool meets_evaluator(const struct usp_runtime *runtime, const struct usp_space *space,
                            const struct usp_stack *stack, size_t first)
{
    const struct usp_runtime_kind *kind = runtime->file->kind;
    bool is_anywhere = !runtime->file->evaluator && kind->frame_kind->is_off_stack &&
                       (kind->find_evaluator || runtime->file->problem);
    bool is_met = false;
    for (size_t i = first; i < stack->count; i++) {
        const struct usp_frame *frame = &stack->frames[i];
        if (!(is_anywhere ? usp_runtime_holds : usp_runtime_is_evaluator)(runtime, frame))
            continue;
        const struct usp_mapping *caller =
            i + 1 < stack->count ? usp_space_find(space, usp_frame_instruction(frame + 1)) : NULL;
        if (caller && usp_mapping_is_generated(caller) && kind->frame_kind->is_off_stack)
            return false;
        is_met = true;
    }
    return is_met;
}

bool usp_runtimes_lack_frames(struct usp_runtimes *runtimes, const struct usp_space *space,
                              const struct usp_stack *native, size_t first)
{
    bool lacks_any = false;
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        bool is_off_stack = runtime->file->kind->frame_kind->is_off_stack;
        bool is_unread = !runtime->remote.read || (is_off_stack && runtime->moment.lacks_captures);
        if (!runtime->remote.read)
            runtime->has_gap = false;
        /* A JVM runs stubs before it can run any Java, and their stacks lack nothing. */
        if (runtime->is_starting && !runtime->state && !runtime->warning)
            continue;
        if (runtime->file->kind->only_joins_stacks) {
            if (is_unread && native->end == USP_END_RUNTIME_FRAMES_MISSING)
                usp_runtime_note_gap(runtime,
                                     "a perf.data holds only one of a thread's two stacks; "
                                     "use unspool record");
        } else if ((is_unread || !runtime->state) &&
                   (meets_evaluator(runtime, space, native, first) ||
                    (!is_off_stack && runtime->file->kind->begin_walk &&
                     meets_unnamed_code(runtimes, space, native, first)))) {
            if (is_unread)
                usp_runtime_warn(runtime, "they are not on the stack, which is all that %s",
                                 runtime->remote.read
                                     ? "the perf engine copies; use --engine ebpf or ptrace"
                                     : "a perf.data holds; use unspool record");
            usp_runtime_note_gap(runtime,
                                 runtime->warning ? NULL : "the runtime was still starting");
        }
        lacks_any |= runtime->has_gap;
    }
    return lacks_any;
}

const char *usp_runtimes_thread_name(const struct usp_runtimes *runtimes, int32_t tid)
{
    const char *name = NULL;
    USP_EACH (entry, runtimes->all) {
        const struct usp_runtime *runtime = *entry;
        if (!name && runtime->state && runtime->file->kind->thread_name)
            name = runtime->file->kind->thread_name(runtime->state, tid);
    }
    return name;
}

size_t usp_runtimes_capture_configs(struct usp_runtimes *runtimes,
                                    struct usp_capture_config *configs, size_t most)
{
    size_t count = 0;
    USP_EACH (entry, runtimes->all) {
        struct usp_runtime *runtime = *entry;
        if (!runtime->config || !runtime->config->kind)
            continue;
        if (count == most) {
            usp_runtime_warn(
                runtime,
                "this engine reads only %zu interpreters in one process; use --engine ptrace",
                most);
            continue;
        }
        configs[count] = *runtime->config;
        configs[count++].runtime_id = runtime->id;
    }
    return count;
}

uint64_t usp_runtimes_calm_since(const struct usp_runtimes *runtimes)
{
    uint64_t latest_ns = 0;
    USP_EACH (runtime, runtimes->all)
        latest_ns = USP_MAX(latest_ns, (*runtime)->calm_since_ns);
    return latest_ns;
}

bool usp_runtimes_are_urgent(const struct usp_runtimes *runtimes)
{
    USP_EACH (runtime, runtimes->all)
        if ((*runtime)->urgent_count)
            return true;
    return false;
}

struct usp_frame_infos usp_runtimes_renew_infos(struct usp_runtimes *runtimes)
{
    USP_EACH (entry, runtimes->all) {
        const struct usp_runtime *runtime = *entry;
        if (runtime->state && runtime->file->kind->forget_infos)
            runtime->file->kind->forget_infos(runtime->state);
    }
    struct usp_frame_infos old = runtimes->infos;
    runtimes->infos = (struct usp_frame_infos){0};
    return old;
}
