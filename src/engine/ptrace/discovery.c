/*
 * /proc/loadavg ends with the last id that was given out, and ids rise until they wrap, so only
 * those in between need a look. A search of all /proc, now and then, finds whatever that misses.
 */
#include "engine/ptrace/discovery.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "os/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SEARCH_INTERVAL_NS = 1000000000,
    MOST_NEW_IDS = 1024 /* beyond which a search is cheaper */
};

static void add_thread(struct usp_roster *roster, struct usp_task_id task)
{
    if (hmget(roster->threads, task.tid))
        return;
    struct usp_roster_process *process = hmget(roster->processes, task.pid);
    if (!process) {
        process = USP_NEW(struct usp_roster_process);
        process->pid = task.pid;
        hmput(roster->processes, task.pid, process);
    }
    process->thread_count++;
    struct usp_roster_thread *thread = USP_NEW(struct usp_roster_thread);
    thread->process = process;
    usp_proc_comm(task, thread->comm);
    /* One that may not be watched stays, for the sake of its children. */
    usp_thread_watch_init(&thread->watch, task);
    hmput(roster->threads, task.tid, thread);
}

void usp_roster_remove(struct usp_roster *roster, struct usp_roster_thread *thread)
{
    struct usp_roster_process *process = thread->process;
    (void)hmdel(roster->threads, thread->watch.task.tid);
    usp_thread_watch_deinit(&thread->watch);
    arrfree(thread->wall.frames);
    free(thread);
    if (--process->thread_count)
        return;
    (void)hmdel(roster->processes, process->pid);
    usp_runtime_deinit(&process->runtime);
    usp_space_deinit(&process->space);
    free(process);
}

static void add_process(struct usp_roster *roster, int32_t pid)
{
    int32_t *tids = usp_proc_threads(pid);
    USP_EACH (tid, tids)
        add_thread(roster, (struct usp_task_id){pid, *tid});
    arrfree(tids);
}

static bool is_parent_of_ours(struct usp_roster *roster, int32_t pid)
{
    return hmget(roster->processes, pid) || (pid == roster->root && !roster->is_root_sampled);
}

static void search(struct usp_roster *roster)
{
    for (size_t i = 0; i < hmlenu(roster->processes); i++)
        add_process(roster, roster->processes[i].key);
    struct usp_descendant root;
    if (!is_parent_of_ours(roster, roster->root) || !usp_proc_descendant(roster->root, &root))
        return;
    uint64_t cpu_ns = root.children_cpu_ns + (roster->is_root_sampled ? root.cpu_ns : 0);
    struct usp_descendant *processes = usp_proc_descendants(roster->root, roster->spared);
    USP_EACH (process, processes) {
        cpu_ns += process->cpu_ns + process->children_cpu_ns;
        if (!hmget(roster->processes, process->pid))
            add_process(roster, process->pid);
    }
    arrfree(processes);
    roster->cpu_ns = USP_MAX(roster->cpu_ns, cpu_ns);
}

/* Returns false if /proc does not show the id. */
static bool consider(struct usp_roster *roster, int32_t id)
{
    struct usp_proc_status status;
    if (!usp_proc_status(id, &status))
        return false;
    bool is_ours = hmget(roster->processes, status.pid) ||
                   (status.pid == id && is_parent_of_ours(roster, status.parent));
    if (is_ours)
        add_thread(roster, (struct usp_task_id){status.pid, id});
    return true;
}

static int32_t newest_id(const struct usp_roster *roster)
{
    char line[128] = {0};
    int32_t id = 0;
    if (pread(roster->load_fd, line, sizeof line - 1, 0) > 0)
        sscanf(line, "%*s %*s %*s %*s %d", &id);
    return id;
}

bool usp_roster_update(struct usp_roster *roster, uint64_t now_ns)
{
    USP_EACH (id, roster->unborn)
        consider(roster, *id);
    USP_CLEAR(roster->unborn);
    int32_t newest = newest_id(roster);
    bool has_jumped = newest < roster->newest_id || newest - roster->newest_id > MOST_NEW_IDS;
    for (int32_t id = roster->newest_id + 1; !has_jumped && id <= newest; id++)
        if (!consider(roster, id))
            arrput(roster->unborn, id);
    roster->newest_id = newest;
    if (!has_jumped && now_ns < roster->next_search_ns)
        return false;
    search(roster);
    roster->next_search_ns = now_ns + SEARCH_INTERVAL_NS;
    return true;
}

static void spare_strangers(struct usp_roster *roster, int32_t command)
{
    struct usp_descendant *processes = usp_proc_descendants(roster->root, NULL);
    USP_EACH (process, processes)
        if (process->pid != command)
            arrput(roster->spared, process->pid);
    arrfree(processes);
}

void usp_roster_init(struct usp_roster *roster, int32_t pid, int32_t adopter)
{
    *roster = (struct usp_roster){.root = adopter ?: pid,
                                  .is_root_sampled = !adopter,
                                  .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    if (adopter)
        spare_strangers(roster, pid);
    else
        arrput(roster->spared, getpid());
    roster->newest_id = newest_id(roster);
    add_process(roster, pid);
    usp_roster_update(roster, usp_now_ns());
}

void usp_roster_deinit(struct usp_roster *roster)
{
    while (hmlenu(roster->threads))
        usp_roster_remove(roster, roster->threads[0].value);
    hmfree(roster->threads);
    hmfree(roster->processes);
    arrfree(roster->unborn);
    arrfree(roster->spared);
    if (roster->load_fd >= 0)
        close(roster->load_fd);
}
