#include "process/perf_tidy.h"

#include "base/clock.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>

enum {
    INTERVAL_S = 2,
    /* A program that was sampled may well run again, and generated code get its names late. */
    SAMPLED_IDLE_S = 30,
};

/* Not by its records, since it may have left the cgroup. Its last samples get one more interval. */
static void review(struct usp_process *process, uint64_t now_ns)
{
    if (process->reviewed_at_ns == now_ns || !process->space.mappings)
        return;
    bool is_gone = process->pid <= 0 || (kill(process->pid, 0) != 0 && errno == ESRCH);
    if (is_gone && process->was_gone) {
        usp_runtime_deinit(&process->runtime);
        usp_space_deinit(&process->space);
        process->knows_mappings = false;
    }
    process->was_gone = is_gone;
    process->reviewed_at_ns = now_ns;
    USP_EACH (mapping, process->space.mappings)
        mapping->module->last_mapped_ns = now_ns;
}

static bool is_needed(const struct usp_module *module, uint64_t now_ns)
{
    if (module->last_mapped_ns == now_ns || !module->is_sampled)
        return module->last_mapped_ns == now_ns;
    return now_ns - module->last_mapped_ns < SAMPLED_IDLE_S * USP_NS_PER_S &&
           !(module->object && usp_object_file_is_deleted(module->object));
}

static bool take_if_idle(void *context, struct usp_module *module)
{
    struct usp_perf_tracker *tracker = context;
    const struct usp_object *object = module->object;
    module->last_mapped_ns = module->last_mapped_ns ?: tracker->tidied_at_ns - 1;
    if (is_needed(module, tracker->tidied_at_ns)) {
        if (module->is_sampled && tracker->files.is_frugal)
            usp_object_release_pages(object);
        return false;
    }
    if (object && object->owned_image && object->device)
        tracker->files.copied_size -= USP_MIN(object->image.size, tracker->files.copied_size);
    if (module->is_sampled)
        usp_collector_part_with(tracker->collector, module);
    else
        usp_module_destroy(module);
    return true;
}

void usp_perf_tidy(struct usp_perf_tracker *tracker)
{
    uint64_t now_ns = usp_now_ns();
    if (now_ns < tracker->tidied_at_ns + INTERVAL_S * USP_NS_PER_S)
        return;
    tracker->calm_since_ns = 0;
    for (size_t i = 0; i < hmlenu(tracker->tasks.threads); i++) {
        struct usp_process *process = tracker->tasks.threads[i].value.process;
        review(process, now_ns);
        usp_perf_tracker_heed(tracker, &process->runtime);
    }
    tracker->tidied_at_ns = now_ns;
    usp_module_cache_sift(tracker->modules, take_if_idle, tracker);
    if (tracker->files.is_frugal)
        malloc_trim(0);
}
