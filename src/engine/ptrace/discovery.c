/*
 * /proc/loadavg ends with the last pid that was allocated. Pids rise until they wrap, so only those
 * since the last read need checking. An occasional search of all /proc finds whatever that misses.
 */
#include "engine/ptrace/discovery.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/ptrace/state.h"
#include "os/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SEARCH_INTERVAL_NS = 1000000000,
    MOST_NEW_IDS = 1024 /* beyond which a search is cheaper */
};

static void add_thread(struct usp_discovery *discovery, struct usp_task_id id)
{
    if (usp_tasks_find(discovery->tasks, id.tid))
        return;
    struct usp_thread *task = usp_tasks_thread(discovery->tasks, id);
    struct usp_process *process = task->process;
    process->engine_state = process->engine_state ?: USP_NEW(struct usp_ptrace_process);
    struct usp_ptrace_thread *thread = task->engine_state = USP_NEW(struct usp_ptrace_thread);
    *thread = (struct usp_ptrace_thread){
        .task = task, .process = process, .shared = process->engine_state};
    usp_proc_comm(id, task->comm);
    /* Keep the thread even if it cannot be watched, so that its children are found. */
    usp_thread_watch_init(&thread->watch, id);
}

void usp_discovery_release_thread(struct usp_thread *task)
{
    struct usp_ptrace_thread *thread = task->engine_state;
    usp_thread_watch_deinit(&thread->watch);
    free(thread);
}

void usp_discovery_add_process(struct usp_discovery *discovery, int32_t pid)
{
    int32_t *tids = usp_proc_threads(pid);
    USP_EACH (tid, tids)
        add_thread(discovery, (struct usp_task_id){pid, *tid});
    arrfree(tids);
}

static bool is_parent_of_ours(struct usp_discovery *discovery, int32_t pid)
{
    return discovery->roots &&
           (hmget(discovery->tasks->processes, pid) || (pid && pid == discovery->adopter));
}

/* Returns the CPU time that the root's share of the target has used. */
static uint64_t search_below(struct usp_discovery *discovery, int32_t pid)
{
    struct usp_descendant root;
    if (!is_parent_of_ours(discovery, pid) || !usp_proc_descendant(pid, &root))
        return 0;
    uint64_t cpu_ns = root.children_cpu_ns + (discovery->adopter ? 0 : root.cpu_ns);
    struct usp_descendant *processes = usp_proc_descendants(pid, discovery->excluded);
    USP_EACH (process, processes) {
        cpu_ns += process->cpu_ns + process->children_cpu_ns;
        if (!hmget(discovery->tasks->processes, process->pid))
            usp_discovery_add_process(discovery, process->pid);
    }
    arrfree(processes);
    return cpu_ns;
}

static void search(struct usp_discovery *discovery)
{
    for (size_t i = 0; i < hmlenu(discovery->tasks->processes); i++)
        usp_discovery_add_process(discovery, discovery->tasks->processes[i].key);
    discovery->cpu_ns = 0;
    USP_EACH (root, discovery->roots) {
        root->cpu_ns = USP_MAX(root->cpu_ns, search_below(discovery, root->pid));
        discovery->cpu_ns += root->cpu_ns;
    }
}

/* Returns false if /proc does not show the id. */
static bool consider(struct usp_discovery *discovery, int32_t id)
{
    struct usp_proc_status status;
    if (!usp_proc_status(id, &status))
        return false;
    bool is_ours = hmget(discovery->tasks->processes, status.pid) ||
                   (status.pid == id && is_parent_of_ours(discovery, status.parent));
    if (is_ours)
        add_thread(discovery, (struct usp_task_id){status.pid, id});
    return true;
}

static int32_t newest_id(const struct usp_discovery *discovery)
{
    char line[128] = {0};
    int32_t id = 0;
    if (pread(discovery->load_fd, line, sizeof line - 1, 0) > 0)
        sscanf(line, "%*s %*s %*s %*s %d", &id);
    return id;
}

bool usp_discovery_update(struct usp_discovery *discovery, uint64_t now_ns)
{
    USP_EACH (id, discovery->pending_ids)
        consider(discovery, *id);
    USP_CLEAR(discovery->pending_ids);
    int32_t newest = newest_id(discovery);
    bool has_jumped = newest < discovery->newest_id || newest - discovery->newest_id > MOST_NEW_IDS;
    for (int32_t id = discovery->newest_id + 1; !has_jumped && id <= newest; id++)
        if (!consider(discovery, id))
            arrput(discovery->pending_ids, id);
    discovery->newest_id = newest;
    if (!has_jumped && now_ns < discovery->next_search_ns)
        return false;
    search(discovery);
    discovery->next_search_ns = now_ns + SEARCH_INTERVAL_NS;
    return true;
}

void usp_discovery_init(struct usp_discovery *discovery, struct usp_tasks *tasks,
                        const int32_t *pids, int32_t adopter)
{
    *discovery = (struct usp_discovery){
        .tasks = tasks, .adopter = adopter, .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    if (adopter) {
        /* The adopter's other descendants were there before the command. */
        struct usp_descendant *processes = usp_proc_descendants(adopter, NULL);
        USP_EACH (process, processes)
            if (!usp_proc_is_among(process->pid, pids))
                arrput(discovery->excluded, process->pid);
        arrfree(processes);
        arrput(discovery->roots, ((struct usp_discovery_root){.pid = adopter}));
    } else {
        USP_EACH (pid, pids)
            arrput(discovery->roots, ((struct usp_discovery_root){.pid = *pid}));
        arrput(discovery->excluded, getpid());
    }
    discovery->newest_id = newest_id(discovery);
    USP_EACH (pid, pids)
        usp_discovery_add_process(discovery, *pid);
    usp_discovery_update(discovery, usp_now_ns());
}

void usp_discovery_deinit(struct usp_discovery *discovery)
{
    arrfree(discovery->roots);
    arrfree(discovery->pending_ids);
    arrfree(discovery->excluded);
    if (discovery->load_fd >= 0)
        close(discovery->load_fd);
}
