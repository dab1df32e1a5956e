#include "process/perf_live.h"

#include "base/clock.h"
#include "os/live.h"
#include "os/proc.h"

/* `time_ns` is by CLOCK_MONOTONIC. A file from the future tells nothing. */
static bool was_modified_since(const struct usp_object *object, uint64_t time_ns)
{
    uint64_t age_ns = usp_clock_ns(CLOCK_REALTIME) - usp_nanoseconds(object->modified);
    return time_ns && age_ns < usp_now_ns() - time_ns;
}

static void point_finder_at(struct usp_perf_tracker *tracker, const struct usp_process *process,
                            struct usp_range addresses)
{
    struct usp_file_finder *files = &tracker->files;
    files->live_pid = process->pid;
    files->live_addresses = addresses;
    for (size_t i = 0; i < USP_MOST_ANCESTORS; i++) {
        files->live_ancestors[i] = process ? process->parent_pid : 0;
        process = hmget(tracker->tasks.processes, files->live_ancestors[i]);
    }
}

static struct usp_module *opened_module(struct usp_perf_tracker *tracker,
                                        const struct usp_process *process,
                                        const struct usp_perf_mapping *mapping,
                                        const struct usp_module_identity *identity)
{
    struct usp_module *module = usp_live_module(tracker->modules, identity);
    module->last_mapped_ns = tracker->tidied_at_ns;
    if (!module->tried) {
        point_finder_at(tracker, process, mapping->addresses);
        if (usp_module_open(module) && tracker->files.is_frugal)
            usp_object_release_pages(module->object);
    }
    return module;
}

static struct usp_module *module_of(struct usp_perf_tracker *tracker,
                                    const struct usp_process *process,
                                    const struct usp_perf_mapping *mapping)
{
    struct usp_module_identity identity = usp_identity_at(mapping->identity, mapping->addresses);
    struct usp_module *module = opened_module(tracker, process, mapping, &identity);
    if (!module->object || identity.build_id.size)
        return module;
    if (was_modified_since(module->object, mapping->time_ns)) {
        identity.is_overwritten = true;
        return usp_module_cache_get(tracker->modules, &identity);
    }
    if (!identity.inode || !module->object->build_id.size)
        return module;
    /* /proc knows a file by its inode, and each container has another. Its names are read once. */
    struct usp_module_identity build = {.path = identity.path,
                                        .build_id = module->object->build_id};
    struct usp_module *shared = opened_module(tracker, process, mapping, &build);
    return shared->object ? shared : module;
}

static void note_reuse(struct usp_process *process, const struct usp_mapping *mapping)
{
    struct usp_range addresses = mapping->addresses;
    USP_EACH (old, process->space.mappings) {
        struct usp_range common = usp_range_within(old->addresses, addresses);
        if (common.start >= common.end || !old->module->object ||
            (old->module == mapping->module &&
             old->addresses.start - old->offset == addresses.start - mapping->offset))
            continue;
        struct usp_range *reused = &process->reused;
        *reused =
            (struct usp_range){reused->end ? USP_MIN(reused->start, common.start) : common.start,
                               USP_MAX(reused->end, common.end)};
        process->reused_at_ns = usp_now_ns();
    }
}

void usp_perf_live_map(struct usp_perf_tracker *tracker, struct usp_process *process,
                       const struct usp_perf_mapping *mapping)
{
    struct usp_mapping added = {mapping->addresses, mapping->offset,
                                module_of(tracker, process, mapping)};
    if (process->image_id) /* only then can the kernel have been given its mappings */
        note_reuse(process, &added);
    usp_space_map(&process->space, added);
}

struct reading {
    struct usp_perf_tracker *tracker;
    struct usp_process *process;
    struct usp_space space;
};

static void add_mapping(void *context, const struct usp_perf_mapping *mapping)
{
    struct reading *reading = context;
    struct usp_module *module = module_of(reading->tracker, reading->process, mapping);
    usp_space_map(&reading->space,
                  (struct usp_mapping){mapping->addresses, mapping->offset, module});
}

bool usp_perf_live_read_mappings(struct usp_perf_tracker *tracker, struct usp_task_id task)
{
    struct usp_process *process = usp_tasks_thread(&tracker->tasks, task.pid, task.tid)->process;
    struct reading reading = {.tracker = tracker, .process = process};
    process->knows_mappings = true;
    if (!usp_proc_mappings(task, add_mapping, &reading))
        return false;
    process->read_at_ns = usp_now_ns();
    if (reading.space.mappings) {
        usp_space_deinit(&process->space);
        process->space = reading.space;
    }
    return true;
}

void usp_perf_live_meet(struct usp_perf_tracker *tracker, struct usp_task_id task)
{
    bool is_new = !usp_tasks_has_thread(&tracker->tasks, task.tid);
    struct usp_thread *thread = usp_tasks_thread(&tracker->tasks, task.pid, task.tid);
    if (task.pid > 0 && (is_new || !thread->comm[0]))
        usp_proc_comm(task, thread->comm);
    if (!thread->process->knows_mappings)
        usp_perf_live_read_mappings(tracker, task);
}

void usp_perf_live_fork(struct usp_perf_tracker *tracker, struct usp_task_id parent,
                        struct usp_task_id child, uint64_t time_ns)
{
    struct usp_tasks *tasks = &tracker->tasks;
    usp_perf_live_meet(tracker, parent);
    /* If /proc was read after the fork, the parent may by then have been another program. */
    bool is_sure = usp_tasks_thread(tasks, parent.pid, parent.tid)->process->read_at_ns < time_ns;
    usp_tasks_fork(tasks, parent, child, true);
    if (child.pid != parent.pid)
        usp_tasks_thread(tasks, child.pid, child.tid)->process->knows_mappings = is_sure;
}

void usp_perf_live_doubt_all(struct usp_perf_tracker *tracker)
{
    for (size_t i = 0; i < hmlenu(tracker->tasks.processes); i++)
        tracker->tasks.processes[i].value->knows_mappings = false;
}
