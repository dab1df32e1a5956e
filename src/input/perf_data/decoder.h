/* Follows perf records in time order: keeps up with the tasks, and unwinds each sample. */
#pragma once

#include "input/perf_data/counters.h"
#include "process/collector.h"
#include "process/file_finder.h"
#include "process/tasks.h"
#include "walk/walker.h"

struct usp_perf_tracker {
    /* Its owner sets these. */
    const struct usp_arch *arch;
    bool live; /* the tasks are still running */
    struct usp_file_finder files;
    struct usp_perf_counters counters;
    uint64_t fixed_period; /* of every sample, whatever it says itself; or 0 */

    struct usp_module_cache *modules;
    uint64_t tidied_at_ns;
    struct usp_tasks tasks;
    size_t mapping_count; /* of all the tasks of a file, when they were last counted */
    size_t inherited_since_count;
    struct usp_walker *walker;
    struct usp_collector *collector;
    struct usp_stack stack;
    uint64_t calm_since_ns; /* the latest of any runtime; 0 if there is none */

    uint64_t sampled_count;   /* the sum of the periods */
    uint64_t lost_in_records; /* as the kernel reported them along the way */
    uint64_t lost_in_totals;  /* the same losses, as perf read them from the events at the end */
    uint64_t lost_by_hardware;
    char *kernel_symbol; /* a symbol whose address tells where the kernel was loaded */
    uint64_t kernel_symbol_address;
    struct usp_build_id kernel_build_id;
};

/* `sysroot` may be NULL. */
struct usp_perf_tracker *usp_perf_tracker_create(const char *sysroot,
                                                 const struct usp_collector_options *options);
void usp_perf_tracker_destroy(struct usp_perf_tracker *tracker);

/* Returns false if the record is malformed. Kinds that say nothing of stacks are passed over. */
bool usp_perf_tracker_follow(struct usp_perf_tracker *tracker, const struct usp_perf_event *event,
                             struct usp_bytes record);

static inline void usp_perf_tracker_heed(struct usp_perf_tracker *tracker,
                                         const struct usp_runtime *runtime)
{
    tracker->calm_since_ns = USP_MAX(tracker->calm_since_ns, runtime->calm_since_ns);
}

static inline uint64_t usp_perf_tracker_lost(const struct usp_perf_tracker *tracker)
{
    return USP_MAX(tracker->lost_in_records, tracker->lost_in_totals) + tracker->lost_by_hardware;
}
