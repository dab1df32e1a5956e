#include "input/perf_data/decoder.h"

#include "base/prefix.h"
#include "input/perf_data/stack.h"
#include "process/perf_live.h"

enum {
    /* A fork's record is a few bytes, and copies any number of mappings. */
    MOST_MAPPINGS_IN_ALL = 1 << 23,
    RECOUNT_STEP = MOST_MAPPINGS_IN_ALL / 8,
};

struct usp_perf_tracker *usp_perf_tracker_create(const char *sysroot,
                                                 const struct usp_collector_options *options)
{
    struct usp_perf_tracker *tracker = USP_NEW(struct usp_perf_tracker);
    tracker->arch = usp_arch_of_host();
    tracker->files.sysroot = sysroot;
    struct usp_module_finder finder = usp_file_finder_interface(&tracker->files);
    tracker->modules = usp_module_cache_create(&finder);
    tracker->walker = usp_walker_create();
    tracker->collector = usp_collector_create(options);
    return tracker;
}

void usp_perf_tracker_destroy(struct usp_perf_tracker *tracker)
{
    usp_collector_destroy(tracker->collector);
    usp_walker_destroy(tracker->walker);
    usp_tasks_deinit(&tracker->tasks);
    usp_module_cache_destroy(tracker->modules);
    usp_file_finder_deinit(&tracker->files);
    usp_perf_counters_deinit(&tracker->counters);
    free(tracker->kernel_symbol);
    free(tracker);
}

/* The one stack serves as a sample of each counter that has moved, as perf has it. */
static void add_readings(struct usp_perf_tracker *tracker, const struct perf_event_attr *attr,
                         const struct usp_perf_sample *sample, struct usp_observation observation)
{
    for (size_t i = 0; i < sample->reading_count; i++) {
        const struct usp_perf_event *event =
            usp_perf_counters_advance(&tracker->counters, attr, sample, i, &observation.period);
        if (!event)
            continue;
        observation.event = event->name;
        usp_collector_add(tracker->collector, &observation);
    }
}

static bool follow_sample(struct usp_perf_tracker *tracker, const struct usp_perf_event *event,
                          struct usp_bytes record)
{
    struct usp_perf_sample sample;
    if (!usp_perf_parse_sample(&event->attr, record, &sample))
        return false;
    sample.period = tracker->fixed_period ?: sample.period;
    if (tracker->live)
        usp_perf_live_meet(tracker, (struct usp_task_id){sample.pid, sample.tid});
    struct usp_thread *thread = usp_tasks_thread(&tracker->tasks, sample.pid, sample.tid);
    struct usp_perf_context context = {
        .arch = tracker->arch,
        .attr = &event->attr,
        .cpu_mode = usp_perf_header(record).misc & PERF_RECORD_MISC_CPUMODE_MASK,
        .thread = thread,
        .live = tracker->live,
        .walker = tracker->walker,
    };
    usp_perf_stack(&context, &sample, &tracker->stack);
    struct usp_observation observation = {
        .time_ns = sample.time_ns,
        .period = sample.period,
        .pid = sample.pid,
        .tid = sample.tid,
        .comm = thread->comm,
        .event = event->name,
        .space = &thread->process->space,
        .runtime = &thread->process->runtime,
        .stack = &tracker->stack,
    };
    tracker->sampled_count += sample.period;
    usp_perf_tracker_heed(tracker, observation.runtime);
    if (sample.reading_count)
        add_readings(tracker, &event->attr, &sample, observation);
    else
        usp_collector_add(tracker->collector, &observation);
    return true;
}

static void note_limit(struct usp_perf_tracker *tracker, const char *subject, int most)
{
    USP_AUTO_FREE char *note =
        usp_format("%s more than %d mappings of code; the rest are left out", subject, most);
    usp_profile_note(usp_collector_profile(tracker->collector), note);
}

static bool may_inherit_mappings(struct usp_perf_tracker *tracker, struct usp_task_id parent)
{
    const struct usp_thread *thread = usp_tasks_thread(&tracker->tasks, parent.pid, parent.tid);
    tracker->inherited_since_count += arrlenu(thread->process->space.mappings);
    if (tracker->inherited_since_count >= RECOUNT_STEP + hmlenu(tracker->tasks.threads)) {
        tracker->mapping_count = usp_tasks_mapping_count(&tracker->tasks);
        tracker->inherited_since_count = 0;
    }
    if (tracker->mapping_count <= MOST_MAPPINGS_IN_ALL)
        return true;
    note_limit(tracker, "the processes together have", MOST_MAPPINGS_IN_ALL);
    return false;
}

static void add_mapping(struct usp_perf_tracker *tracker, const struct usp_perf_mapping *mapping)
{
    struct usp_process *process =
        usp_tasks_thread(&tracker->tasks, mapping->identity.pid, mapping->identity.pid)->process;
    struct usp_space *space = &process->space;
    if (!mapping->executable) {
        /* A JIT makes its code writable for a moment, while frames still return into it. */
        const struct usp_mapping *old = usp_space_find(space, mapping->addresses.start);
        bool is_split = old && old->addresses.start < mapping->addresses.start &&
                        old->addresses.end > mapping->addresses.end;
        if (is_split && !tracker->live && arrlenu(space->mappings) >= USP_MOST_MAPPINGS)
            note_limit(tracker, "a process has", USP_MOST_MAPPINGS);
        else if (!old || !old->module->anonymous)
            usp_space_unmap(space, mapping->addresses);
        return;
    }
    if (tracker->live)
        return usp_perf_live_map(tracker, process, mapping);
    if (arrlenu(space->mappings) >= USP_MOST_MAPPINGS)
        return note_limit(tracker, "a process has", USP_MOST_MAPPINGS);
    struct usp_module_identity identity = usp_identity_at(mapping->identity, mapping->addresses);
    struct usp_module *module = usp_module_cache_get(tracker->modules, &identity);
    usp_space_map(space, (struct usp_mapping){mapping->addresses, mapping->offset, module});
}

static bool follow_mapping(struct usp_perf_tracker *tracker, const struct usp_perf_event *event,
                           struct usp_bytes record)
{
    static const char kernel[] = "[kernel.kallsyms]";
    struct usp_perf_mapping mapping;
    if (!usp_perf_parse_mapping(record, &mapping))
        return false;
    mapping.time_ns = usp_perf_record_time(&event->attr, record);
    if (usp_starts_with(mapping.identity.path, kernel)) {
        /* perf appends a symbol's name, and gives its address as the offset. */
        free(tracker->kernel_symbol);
        tracker->kernel_symbol = usp_strdup(mapping.identity.path + strlen(kernel));
        tracker->kernel_symbol_address = mapping.offset;
        tracker->kernel_build_id = mapping.identity.build_id;
    } else if (mapping.identity.pid >= 0) {
        add_mapping(tracker, &mapping);
    }
    return true;
}

static bool follow_comm(struct usp_perf_tracker *tracker, struct usp_cursor *body, uint16_t misc)
{
    struct usp_task_id task;
    usp_read_into(body, sizeof task, &task);
    const char *comm = usp_read_string(body);
    if (!body->failed)
        usp_tasks_rename(&tracker->tasks, task, comm, misc & PERF_RECORD_MISC_COMM_EXEC);
    return !body->failed;
}

static bool follow_fork_or_exit(struct usp_perf_tracker *tracker, struct usp_cursor *body,
                                struct perf_event_header header)
{
    struct usp_perf_kin ids;
    usp_read_into(body, sizeof ids, &ids);
    uint64_t time_ns = tracker->live ? usp_read_u64(body) : 0;
    if (body->failed)
        return false;
    struct usp_task_id task = {ids.pid, ids.tid};
    /* perf makes up a fork for each task that is already running, and marks it. */
    bool inherits_mappings = !(header.misc & PERF_RECORD_MISC_FORK_EXEC);
    struct usp_task_id parent = {ids.parent_pid, ids.parent_tid};
    if (header.type == PERF_RECORD_EXIT)
        usp_tasks_exit(&tracker->tasks, task);
    else if (tracker->live)
        usp_perf_live_fork(tracker, parent, task, time_ns);
    else
        usp_tasks_fork(&tracker->tasks, parent, task,
                       inherits_mappings && task.pid != parent.pid &&
                           may_inherit_mappings(tracker, parent));
    return true;
}

bool usp_perf_tracker_follow(struct usp_perf_tracker *tracker, const struct usp_perf_event *event,
                             struct usp_bytes record)
{
    enum {
        MISC_DROPPED_BY_FILTER = 1 << 15
    };
    struct perf_event_header header = usp_perf_header(record);
    struct usp_cursor body = usp_perf_body(record);
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        return follow_sample(tracker, event, record);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return follow_mapping(tracker, event, record);
    case PERF_RECORD_COMM:
        return follow_comm(tracker, &body, header.misc);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return follow_fork_or_exit(tracker, &body, header);
    case PERF_RECORD_LOST:
        usp_read_u64(&body); /* the event's id */
        tracker->lost_in_records += usp_read_u64(&body);
        break;
    case PERF_RECORD_THROTTLE:
        usp_collector_profile(tracker->collector)->throttle_count++;
        break;
    case PERF_RECORD_LOST_SAMPLES:
        if (usp_perf_record_time(&event->attr, record))
            tracker->lost_by_hardware += usp_read_u64(&body);
        else if (!(header.misc & MISC_DROPPED_BY_FILTER))
            tracker->lost_in_totals += usp_read_u64(&body);
        break;
    default:
        break;
    }
    return !body.failed;
}
