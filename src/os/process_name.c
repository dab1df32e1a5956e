#include "os/process_name.h"

#include "base/alloc.h"
#include "os/proc.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_COMM = 15,
    /* A script comes after its interpreter, and after the option that its #! line may have. */
    SCRIPT_WORDS = 3,
    MOST_ANCESTORS = 1024,
};

/* Returns false, and sets errno, if the link cannot be read. */
static bool read_program_path(int32_t pid, char path[PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    USP_AUTO_FREE char *link = usp_format("/proc/%d/exe", pid);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    size_t length = (size_t)USP_MAX(size, 0);
    path[length] = '\0';
    if (length > strlen(deleted) && !strcmp(path + length - strlen(deleted), deleted))
        path[length - strlen(deleted)] = '\0';
    return size >= 0;
}

static bool has_name(int32_t pid, const char *name)
{
    char comm[USP_COMM_SIZE];
    char path[PATH_MAX];
    usp_proc_comm((struct usp_task_id){pid, pid}, comm);
    int32_t tid = usp_proc_living_thread(pid);
    read_program_path(tid, path);
    if (!strcmp(comm, name) || !strcmp(basename(path), name))
        return true;
    /* The kernel cuts a name short. The command line may tell how it went on. */
    bool may_be_cut = strlen(comm) == LONGEST_COMM && !strncmp(comm, name, LONGEST_COMM);
    bool is_named = false;
    bool goes_on_otherwise = false;
    USP_AUTO_FREE char *arguments_path = usp_format("/proc/%d/cmdline", tid);
    USP_AUTO_FREE char *word = NULL;
    FILE *arguments = fopen(arguments_path, "re");
    if (!arguments)
        return false;
    size_t size = 0;
    for (int left = may_be_cut ? SCRIPT_WORDS : 1;
         left && getdelim(&word, &size, '\0', arguments) > 0; left--) {
        is_named |= !strcmp(basename(word), name);
        goes_on_otherwise |= !strncmp(basename(word), name, LONGEST_COMM);
    }
    fclose(arguments);
    return is_named || (may_be_cut && !goes_on_otherwise);
}

static int32_t *own_ancestors(void)
{
    int32_t *ancestors = NULL;
    struct usp_proc_status status = {.parent = getppid()};
    while (status.parent && arrlenu(ancestors) < MOST_ANCESTORS) {
        arrput(ancestors, status.parent);
        if (!usp_proc_status(status.parent, &status))
            break;
    }
    return ancestors;
}

struct usp_named_processes usp_processes_named(const char *name)
{
    struct usp_named_processes named = {0};
    int32_t *ancestors = own_ancestors();
    int32_t *pids = usp_proc_processes();
    USP_EACH (pid, pids) {
        /* A process lives on without its main thread while it has others. */
        if (*pid == getpid() || !has_name(*pid, name) ||
            (usp_proc_has_ended(*pid) && usp_proc_thread_count(*pid) <= 1))
            continue;
        char path[PATH_MAX];
        if (usp_proc_is_among(*pid, ancestors))
            arrput(named.ancestors, *pid);
        else if (!read_program_path(usp_proc_living_thread(*pid), path) && errno == EACCES)
            arrput(named.forbidden, *pid);
        else
            arrput(named.found, *pid);
    }
    arrfree(pids);
    arrfree(ancestors);
    return named;
}

void usp_named_processes_deinit(struct usp_named_processes *processes)
{
    arrfree(processes->found);
    arrfree(processes->forbidden);
    arrfree(processes->ancestors);
}
