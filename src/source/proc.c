#include "source/proc.h"

#include "base/alloc.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

static FILE *open_task_file(struct usp_task_id task, const char *name)
{
    USP_AUTO_FREE char *path = usp_format("/proc/%d/task/%d/%s", task.pid, task.tid, name);
    return fopen(path, "re");
}

int32_t usp_proc_process_of(int32_t tid)
{
    static const char field[] = "Tgid:";
    FILE *file = open_task_file((struct usp_task_id){tid, tid}, "status");
    if (!file)
        return 0;
    int32_t pid = 0;
    char line[256];
    while (!pid && fgets(line, sizeof line, file))
        if (!strncmp(line, field, strlen(field)))
            pid = (int32_t)strtol(line + strlen(field), NULL, 10);
    fclose(file);
    return pid;
}

int32_t *usp_proc_threads(int32_t pid)
{
    USP_AUTO_FREE char *path = usp_format("/proc/%d/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return NULL;
    int32_t *tids = NULL;
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            arrput(tids, (int32_t)strtol(entry->d_name, NULL, 10));
    closedir(directory);
    return tids;
}

void usp_proc_comm(struct usp_task_id task, char comm[USP_COMM_SIZE])
{
    FILE *file = open_task_file(task, "comm");
    size_t size = file ? fread(comm, 1, USP_COMM_SIZE, file) : 0;
    comm[size ? size - 1 : 0] = '\0'; /* in place of the newline */
    if (file)
        fclose(file);
}

bool usp_proc_mappings(struct usp_task_id task, usp_mapping_visitor *visit, void *context)
{
    FILE *file = open_task_file(task, "maps");
    if (!file)
        return false;
    USP_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        struct usp_perf_mapping mapping = {.identity.pid = task.pid, .executable = true};
        char permissions[5];
        unsigned major;
        unsigned minor;
        int path_start;
        line[strcspn(line, "\n")] = '\0';
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &mapping.addresses.start, &mapping.addresses.end, permissions, &mapping.offset,
                   &major, &minor, &mapping.identity.inode, &path_start) != 7 ||
            !strchr(permissions, 'x'))
            continue;
        mapping.identity.device = makedev(major, minor);
        mapping.identity.path = line[path_start] ? line + path_start : "//anon";
        visit(context, &mapping);
    }
    fclose(file);
    return true;
}
