#include "target_title.h"

#include "base/alloc.h"
#include "profile/title.h"
#include "source/proc.h"

char *target_title(const struct target *target)
{
    if (!target->pid)
        return target->cgroup ? usp_format("cgroup %s", target->cgroup)
                              : usp_strdup("all processes");
    if (!target->argv) {
        char comm[USP_COMM_SIZE];
        usp_proc_comm((struct usp_task_id){target->pid, target->pid}, comm);
        return usp_format("%s (process %d)", comm, target->pid);
    }
    return usp_title_of_command(target->argv);
}
