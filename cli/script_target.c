#include "script_target.h"

#include "base/file.h"
#include "base/prefix.h"
#include "source/proc.h"

#include <unistd.h>

static void look_at_mapping(void *is_found, const struct usp_perf_mapping *mapping)
{
    *(bool *)is_found |= usp_runtime_file_needs_glimpses(mapping->identity.path);
}

static bool names_interpreter(int fd)
{
    char line[256] = {0}; /* as much as Linux reads */
    if (read(fd, line, sizeof line - 1) < 0 || !usp_starts_with(line, "#!"))
        return false;
    line[strcspn(line, "\r\n")] = '\0';
    for (char *rest = line + 2, *word; (word = strsep(&rest, " \t"));)
        if (usp_runtime_file_needs_glimpses(word))
            return true;
    return false;
}

static bool is_script_command(const char *command)
{
    USP_AUTO_FREE char *path = locate_command(command);
    USP_AUTO_CLOSE int fd = path ? usp_open_regular(NULL, path, NULL) : -1;
    return fd >= 0 && (usp_runtime_file_needs_glimpses(command) ||
                       usp_runtime_file_needs_glimpses(path) || names_interpreter(fd));
}

bool target_runs_script(const struct target *target)
{
    bool is_found = target->argv && is_script_command(*target->argv);
    if (!target->argv && target->pid)
        usp_proc_mappings((struct usp_task_id){target->pid, target->pid}, look_at_mapping,
                          &is_found);
    return is_found;
}
