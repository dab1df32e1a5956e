/* The files are schedstat, of Linux's Documentation/scheduler/sched-stats.rst, and syscall. */
#include "source/thread_watch.h"

#include "base/alloc.h"
#include "source/proc.h"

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
    return watch->call_fd >= 0;
}

void usp_thread_watch_deinit(struct usp_thread_watch *watch)
{
    if (watch->schedule_fd >= 0)
        close(watch->schedule_fd);
    if (watch->call_fd >= 0)
        close(watch->call_fd);
}

static bool read_line(int fd, char line[LONGEST_LINE])
{
    ssize_t size = pread(fd, line, LONGEST_LINE - 1, 0);
    line[USP_MAX(size, 0)] = '\0';
    return size > 0;
}

bool usp_thread_progress(const struct usp_thread_watch *watch, struct usp_thread_progress *progress)
{
    char line[LONGEST_LINE];
    return read_line(watch->schedule_fd, line) &&
           sscanf(line, "%" SCNu64 " %*u %" SCNu64, &progress->cpu_ns, &progress->turns) == 2;
}

/* Takes the last number off the line. */
static uint64_t take_last(char *line)
{
    char *space = strrchr(line, ' ');
    if (!space)
        return 0;
    *space = '\0';
    return strtoull(space + 1, NULL, 16);
}

enum usp_thread_state usp_thread_state(const struct usp_thread_watch *watch,
                                       struct usp_waiting_place *place)
{
    char line[LONGEST_LINE];
    if (!read_line(watch->call_fd, line))
        return USP_THREAD_HIDDEN;
    if (!strcmp(line, "running\n"))
        return USP_THREAD_RUNNING;
    place->pc = take_last(line);
    place->sp = take_last(line);
    return place->sp ? USP_THREAD_WAITING : USP_THREAD_STACKLESS;
}
