/* Reads a thread's `syscall` and `schedstat` files. For the latter, see Linux's sched-stats.rst. */
#include "os/thread_watch.h"

#include "base/alloc.h"
#include "base/file.h"
#include "os/descriptors.h"
#include "os/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LONGEST_LINE = 256
};

static int open_task_file(struct usp_task_id task, const char *name)
{
    USP_AUTO_FREE char *path = usp_proc_task_path(task, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool usp_thread_watch_init(struct usp_thread_watch *watch, struct usp_task_id task)
{
    *watch = (struct usp_thread_watch){task, open_task_file(task, "schedstat"), -1};
    if (watch->schedule_fd >= 0)
        watch->call_fd = open_task_file(task, "syscall");
    bool is_open = watch->call_fd >= 0;
    if (is_open && !usp_may_keep_descriptor(watch->call_fd))
        usp_thread_watch_deinit(watch);
    return is_open;
}

void usp_thread_watch_deinit(struct usp_thread_watch *watch)
{
    usp_close_at(&watch->schedule_fd);
    usp_close_at(&watch->call_fd);
    watch->schedule_fd = watch->call_fd = -1;
}

static bool read_line(struct usp_task_id task, const char *name, int fd, char line[LONGEST_LINE])
{
    USP_AUTO_CLOSE int own_fd = fd < 0 ? open_task_file(task, name) : -1;
    if (fd < 0 && own_fd < 0)
        return false;
    ssize_t size = pread(USP_MAX(fd, own_fd), line, LONGEST_LINE - 1, 0);
    line[USP_MAX(size, 0)] = '\0';
    return size > 0;
}

bool usp_thread_progress(const struct usp_thread_watch *watch, struct usp_thread_progress *progress)
{
    char line[LONGEST_LINE];
    return read_line(watch->task, "schedstat", watch->schedule_fd, line) &&
           sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64, &progress->cpu_ns, &progress->queued_ns,
                  &progress->timeslices) == 3;
}

enum usp_thread_state usp_thread_state(const struct usp_thread_watch *watch,
                                       struct usp_waiting_place *place)
{
    char line[LONGEST_LINE];
    if (!read_line(watch->task, "syscall", watch->call_fd, line))
        return USP_THREAD_HIDDEN;
    if (!strcmp(line, "running\n"))
        return USP_THREAD_RUNNING;
    char *rest;
    *place = (struct usp_waiting_place){.call_number = strtoll(line, &rest, 10)};
    for (size_t i = 0; place->call_number >= 0 && i < USP_CALL_ARGUMENTS; i++)
        place->arguments[i] = strtoull(rest, &rest, 16);
    place->sp = strtoull(rest, &rest, 16);
    place->pc = strtoull(rest, &rest, 16);
    return place->sp ? USP_THREAD_WAITING : USP_THREAD_STACKLESS;
}
