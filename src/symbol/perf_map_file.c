#include "symbol/perf_map_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/maps.h"
#include "base/prefix.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The last number on a line of /proc/PID/status, if the line is that field's. */
static void read_field(const char *line, const char *name, unsigned long *value)
{
    const char *last = strrchr(line, '\t');
    if (last && usp_starts_with(line, name))
        *value = strtoul(last, NULL, 10);
}

void usp_perf_map_process_look(struct usp_perf_map_process *process)
{
    char path[USP_PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/status", process->pid);
    FILE *status = *process->root ? NULL : fopen(path, "re");
    process->running = false;
    if (!status) {
        if (!*process->root)
            usp_note_errno();
        return;
    }
    unsigned long owner = 0; /* the last of its ids is the one that its files get */
    unsigned long own_pid = (unsigned long)process->pid;
    unsigned long threads = 0;
    bool leader_has_ended = false;
    USP_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, status) > 0;) {
        read_field(line, "Uid:", &owner);
        read_field(line, "NStgid:", &own_pid);
        read_field(line, "Threads:", &threads);
        leader_has_ended |= usp_starts_with(line, "State:\tZ");
    }
    if (!feof(status))
        usp_note_errno();
    fclose(status);
    process->running = threads > (leader_has_ended ? 1 : 0);
    if (threads) {
        process->owner = (uid_t)owner;
        process->own_pid = (int32_t)own_pid;
    }
}

const char *usp_perf_map_refusal(const struct usp_perf_map_process *process,
                                 const struct stat *status)
{
    if (S_ISLNK(status->st_mode))
        return "it is a symbolic link";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_uid != 0 && status->st_uid != geteuid() && status->st_uid != process->owner)
        return "its owner is not root, you, or that of the running process; chown it to use it";
    return NULL;
}

/* O_PATH holds a FIFO or device without opening it, and what was checked is what is read. */
static bool open_under(const struct usp_perf_map_process *process, const char *root, int32_t pid,
                       struct usp_perf_map_file *file, struct usp_error *error)
{
    USP_AUTO_FREE char *folder_path = usp_try_format("%s/tmp", root);
    USP_AUTO_FREE char *name = usp_try_format("perf-%d.map", pid);
    if (!folder_path || !name)
        return false;
    /* Only this machine's own /tmp may be a link: another root's would lead out of it. */
    USP_AUTO_CLOSE int folder =
        open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC | (*root ? O_NOFOLLOW : 0));
    USP_AUTO_CLOSE int handle =
        folder < 0 ? -1 : openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0 || fstat(handle, &file->status) != 0)
        return usp_note_errno();
    const char *cause = usp_perf_map_refusal(process, &file->status);
    if (!cause) {
        USP_AUTO_FREE char *held = usp_path_of_descriptor(handle);
        file->fd = held ? open(held, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
        if (file->fd < 0)
            usp_note_errno();
        cause = file->fd < 0 ? strerror(errno) : NULL;
    }
    if (cause)
        return usp_fail(error, "%s/%s is ignored: %s", folder_path, name, cause);
    file->path = usp_try_format("%s/%s", folder_path, name);
    if (!file->path)
        close(file->fd);
    return file->path;
}

/* A process that shares our /tmp and our ids needs no second look. */
static bool is_contained(const struct usp_perf_map_process *process, const char *its_root)
{
    struct stat ours;
    struct stat its;
    return process->own_pid != process->pid || stat("/tmp", &ours) != 0 ||
           !usp_stat_in(its_root, "/tmp", &its) || !usp_is_same_file(&ours, &its);
}

bool usp_perf_map_file_open(const struct usp_perf_map_process *process,
                            struct usp_perf_map_file *file, struct usp_error *error)
{
    char its_root[USP_PROC_PATH_SIZE];
    snprintf(its_root, sizeof its_root, "/proc/%d/root", usp_proc_living_thread(process->pid));
    if (process->running && is_contained(process, its_root) &&
        open_under(process, its_root, process->own_pid, file, error))
        return true;
    return open_under(process, process->root, process->pid, file, error);
}
