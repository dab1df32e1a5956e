#include "base/maps.h"

#include "base/alloc.h"
#include "base/prefix.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

bool usp_path_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/anon_hugepage", "/dev/zero", "/SYSV"};
    for (size_t i = 0; i < USP_COUNT(prefixes); i++)
        if (usp_starts_with(path, prefixes[i]))
            return true;
    return path[0] == '\0' || (path[0] == '[' && strcmp(path, "[vdso]") != 0);
}

void usp_maps_link(int32_t tid, struct usp_range addresses, char path[USP_PROC_PATH_SIZE])
{
    snprintf(path, USP_PROC_PATH_SIZE, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
             addresses.start, addresses.end);
}

/* A thread that ends gives up its memory first, and its root and mounts after that. */
static bool has_given_up_memory(int32_t tid)
{
    char link[USP_PROC_PATH_SIZE];
    snprintf(link, sizeof link, "/proc/%d/exe", tid);
    char first;
    return readlink(link, &first, sizeof first) < 0 && (errno == ENOENT || errno == ESRCH);
}

int32_t usp_proc_living_thread(int32_t pid)
{
    if (!has_given_up_memory(pid))
        return pid;
    char path[USP_PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        usp_note_errno();
    int32_t living = pid;
    for (struct dirent *entry; threads && living == pid && (entry = readdir(threads));) {
        int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
        if (tid && !has_given_up_memory(tid))
            living = tid;
    }
    if (threads)
        closedir(threads);
    return living;
}

static bool parse(char *text, struct usp_maps_line *line)
{
    char permissions[5];
    unsigned major;
    unsigned minor;
    int path_start;
    text[strcspn(text, "\n")] = '\0';
    if (sscanf(text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
               &line->addresses.start, &line->addresses.end, permissions, &line->offset, &major,
               &minor, &line->inode, &path_start) != 7)
        return false;
    line->readable = permissions[0] == 'r';
    line->executable = strchr(permissions, 'x');
    line->device = makedev(major, minor);
    line->path = text[path_start] ? text + path_start : "//anon";
    return true;
}

/* Returns 0 or an errno. */
static int read_once(int32_t pid, int32_t tid, usp_maps_visitor *visit, void *context)
{
    char path[USP_PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task/%d/maps", pid, tid);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno;
    USP_AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    bool has_any = false;
    while (getline(&text, &capacity, file) > 0) {
        struct usp_maps_line line;
        if (!parse(text, &line))
            continue;
        has_any = true;
        visit(context, &line);
    }
    /* A thread that has ended shows none, and one that ends meanwhile cuts the list short. */
    int cause = feof(file) ? (has_any ? 0 : ESRCH) : errno == ENOMEM ? ENOMEM : ESRCH;
    fclose(file);
    return cause;
}

bool usp_maps_read_all(int32_t pid, int32_t *tid, usp_maps_visitor *visit, void *context)
{
    for (int tries = 0, cause; (cause = read_once(pid, *tid, visit, context)); tries++) {
        int32_t failed = *tid;
        if (cause == ENOMEM)
            usp_fail_for_memory();
        if (cause == ESRCH || cause == ENOENT)
            *tid = usp_proc_living_thread(pid);
        errno = cause;
        if (*tid == failed || tries == USP_MOST_THREADS_TRIED)
            return false;
    }
    return true;
}

struct filter {
    usp_maps_visitor *visit;
    void *context;
};

static void visit_if_code_or_file(void *context, const struct usp_maps_line *line)
{
    const struct filter *filter = context;
    if (line->executable || line->inode)
        filter->visit(filter->context, line);
}

bool usp_maps_read(int32_t pid, int32_t *tid, usp_maps_visitor *visit, void *context)
{
    return usp_maps_read_all(pid, tid, visit_if_code_or_file, &(struct filter){visit, context});
}
