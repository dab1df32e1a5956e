#include "engine/ebpf/configs.h"

#include "base/clock.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    /* The dynamic linker maps a program's libraries within a few milliseconds of its exec. */
    LOADING_NS = 20000000,
    RETRY_NS = 1000000,
    SURVEY_NS = 200000000,
};

void usp_configs_init(struct usp_configs *configs, struct usp_pool *pool, struct usp_tasks *tasks,
                      int epoll_fd)
{
    *configs = (struct usp_configs){
        .pool = pool, .tasks = tasks, .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, configs->timer_fd, &(struct epoll_event){.events = EPOLLIN});
}

void usp_configs_deinit(struct usp_configs *configs)
{
    if (configs->pool)
        close(configs->timer_fd);
    hmfree(configs->pending);
}

static bool is_among(const struct usp_capture_config *config, const struct usp_pool_configs *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (record->items[i].runtime_id == config->runtime_id)
            return true;
    return false;
}

void usp_configs_supply(struct usp_configs *configs, struct usp_process *process,
                        struct usp_program program)
{
    struct usp_pool *pool = configs->pool;
    struct usp_pool_configs wanted = {.key = program.family};
    wanted.count =
        usp_runtimes_capture_configs(&process->runtimes, wanted.items, USP_POOL_MOST_CONFIGS);
    if (!configs->first_script_ns && usp_runtimes_need_captures(&process->runtimes))
        configs->first_script_ns = usp_now_ns();
    const struct usp_pool_configs *old = usp_pool_find(pool, program.family);
    size_t supplied_count = 0;
    for (size_t i = 0; old && i < wanted.count; i++)
        supplied_count += is_among(&wanted.items[i], old);
    if (supplied_count == wanted.count)
        return;
    /* Its relatives may have loaded other runtimes since they were forked. */
    for (size_t i = 0; old && i < old->count && wanted.count < USP_POOL_MOST_CONFIGS; i++)
        if (!is_among(&old->items[i], &wanted))
            wanted.items[wanted.count++] = old->items[i];
    memcpy(usp_pool_begin(pool, wanted.key, sizeof wanted), &wanted, sizeof wanted);
    usp_pool_publish(pool);
    if (usp_runtimes_need_captures(&process->runtimes) && !usp_pool_find(pool, program.file)) {
        usp_pool_begin(pool, program.file, sizeof program.file);
        usp_pool_publish(pool);
    }
}

void usp_configs_note_mapping(struct usp_configs *configs, int32_t pid)
{
    if (hmgeti(configs->pending, pid) < 0)
        hmput(configs->pending, pid, 0);
}

/* Returns false if the process may be about to map a runtime, and so needs another look. */
static bool prepare(struct usp_configs *configs, int32_t pid)
{
    struct usp_process *process = hmget(configs->tasks->processes, pid);
    const struct usp_thread *leader = usp_tasks_find(configs->tasks, pid);
    struct usp_descendant facts;
    if (!process || (leader && leader->exit_number && process->thread_count == 1) ||
        !usp_proc_descendant(pid, &facts))
        return true;
    if (facts.code.start <= 1) /* it is midway through exec, or has ended */
        return false;
    struct usp_program program = usp_program_of(facts.code, facts.first_sp);
    usp_runtimes_update(&process->runtimes, &process->space);
    usp_runtimes_prepare(&process->runtimes);
    usp_configs_supply(configs, process, program);
    return process->runtimes.all || !usp_pool_find(configs->pool, program.file);
}

void usp_configs_prepare(struct usp_configs *configs)
{
    uint64_t now_ns = usp_now_ns();
    for (size_t i = hmlenu(configs->pending); i-- > 0;) {
        int32_t pid = configs->pending[i].key;
        uint64_t *until_ns = &configs->pending[i].value;
        *until_ns = *until_ns ?: now_ns + LOADING_NS;
        if (prepare(configs, pid) || now_ns > *until_ns)
            (void)hmdel(configs->pending, pid);
    }
    bool has_pending = hmlenu(configs->pending);
    /* Setting the timer also clears it. */
    if (has_pending || configs->is_timer_set)
        timerfd_settime(configs->timer_fd, 0,
                        &(struct itimerspec){.it_value.tv_nsec = has_pending ? RETRY_NS : 0}, NULL);
    configs->is_timer_set = has_pending;
}

void usp_configs_survey(struct usp_configs *configs, const int32_t *pids)
{
    uint64_t end_ns = usp_now_ns() + SURVEY_NS;
    for (size_t i = 0; i < arrlenu(pids) && usp_now_ns() < end_ns; i++) {
        struct usp_task_id leader = {pids[i], pids[i]};
        struct usp_thread *thread = usp_tasks_discover(configs->tasks, leader);
        prepare(configs, leader.pid);
        /* It may map more before there are any events to tell of that. */
        usp_tasks_remove(configs->tasks, thread);
    }
}
