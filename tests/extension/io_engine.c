/*
 * An engine that only the tests know, with two types of value of its own. As it stops, it takes one
 * sample of a process that waits: its stack, and what /proc says that it has written.
 */
#include "base/clock.h"
#include "engine/engine.h"
#include "process/copied_thread.h"

#include <inttypes.h>
#include <stdio.h>

struct engine {
    struct usp_tasks *tasks;
    struct usp_task_id task;
    uint64_t start_ns;
    struct usp_copied_thread copy;
};

static void *create(const struct usp_engine_options *options, struct usp_error *error)
{
    (void)error;
    struct engine *engine = USP_NEW(struct engine);
    engine->tasks = usp_tasks_create(
        &(struct usp_tasks_options){.is_live = true, .collecting = options->collecting});
    engine->task = (struct usp_task_id){options->pid, options->pid};
    return engine;
}

static int start(void *state)
{
    struct engine *engine = state;
    engine->start_ns = usp_now_ns();
    return -1;
}

static void stop(void *state)
{
    struct engine *engine = state;
    struct usp_value values[] = {{.type = {"written", "write_space", USP_UNIT_BYTES, "written"}},
                                 {.type = {"writes", "write_calls", USP_UNIT_COUNT, "made"}}};
    USP_AUTO_FREE char *path = usp_proc_task_path(engine->task, "io");
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    int count = fscanf(file, "rchar: %*u wchar: %" SCNu64 " syscr: %*u syscw: %" SCNu64,
                       &values[0].amount, &values[1].amount);
    fclose(file);

    struct usp_thread *thread = usp_tasks_discover(engine->tasks, engine->task);
    struct usp_thread_watch watch;
    struct usp_waiting_place place;
    bool is_waiting = usp_thread_watch_init(&watch, engine->task) &&
                      usp_thread_state(&watch, &place) == USP_THREAD_WAITING;
    usp_thread_watch_deinit(&watch);
    if (count != 2 || !is_waiting ||
        !usp_registers_of_waiting(&thread->process->space, place, &engine->copy.registers))
        return;
    usp_copied_thread_read_stack(&engine->copy, thread);
    usp_copied_thread_unwind_waiting(&engine->copy, engine->tasks);

    static const struct usp_tag labels[] = {{"device", "null"}, {"<b>\"é", "\033[2J"}};
    uint64_t now_ns = usp_now_ns();
    struct usp_sample_event sample = {.stack = engine->copy.stack,
                                      .values = values,
                                      .value_count = USP_COUNT(values),
                                      .labels = labels,
                                      .label_count = USP_COUNT(labels),
                                      .time_ns = now_ns,
                                      .duration_ns = now_ns - engine->start_ns};
    usp_collector_add(engine->tasks->collector, thread, &sample);
}

static struct usp_raw_profile *take(void *state)
{
    const struct engine *engine = state;
    return usp_collector_take(engine->tasks->collector);
}

static char *describe(const void *state)
{
    (void)state;
    return usp_strdup("what has been written");
}

static void destroy(void *state)
{
    struct engine *engine = state;
    usp_tasks_destroy(engine->tasks);
    free(engine);
}

const struct usp_engine io_engine = {
    .name = "io",
    .modes = USP_BIT(USP_SAMPLE_CPU),
    .needs_pid = true,
    .create = create,
    .start = start,
    .stop = stop,
    .take = take,
    .describe = describe,
    .destroy = destroy,
};
