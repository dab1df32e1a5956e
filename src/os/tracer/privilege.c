#include "os/tracer/privilege.h"

#include "base/alloc.h"
#include "base/file.h"
#include "os/capability.h"
#include "os/live.h"
#include "os/proc.h"
#include "os/tracer/stopped_call.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The processes that are set up to exec again, each with /proc/PID/mem as opened before that. */
static struct {
    int32_t key;
    int value;
} * repeating;

/* The exec is over once the old memory reads as empty and the new command line does not. */
static bool has_repeated_exec(int32_t pid, int former_memory)
{
    char byte;
    if (pread(former_memory, &byte, 1, 0) != 0)
        return false;
    USP_AUTO_FREE char *path = usp_format("/proc/%d/cmdline", pid);
    USP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || read(fd, &byte, 1) != 0;
}

bool usp_is_repeating_exec(int32_t pid)
{
    for (size_t i = hmlenu(repeating); i-- > 0;) {
        if (has_repeated_exec(repeating[i].key, repeating[i].value)) {
            close(repeating[i].value);
            (void)hmdel(repeating, repeating[i].key);
        }
    }
    return hmlenu(repeating) && hmgeti(repeating, pid) >= 0;
}

/* Returns the address of the path that was passed to exec (AT_EXECFN), or 0. */
static uint64_t find_given_path(const struct usp_stopped_thread *thread, uint64_t environment)
{
    size_t word_size = thread->arch->word_size;
    uint64_t entry[2] = {1};
    uint64_t address = environment;
    for (; entry[0] && usp_stopped_read_words(thread, address, 1, entry); address += word_size)
        continue;
    for (; usp_stopped_read_words(thread, address, 2, entry) && entry[0]; address += 2 * word_size)
        if (entry[0] == AT_EXECFN)
            return entry[1];
    return 0;
}

static bool leads_to(int32_t pid, const char *path, const struct stat *program)
{
    USP_AUTO_FREE char *ours =
        usp_format("/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
    struct stat status;
    return stat(ours, &status) == 0 && usp_is_same_file(&status, program);
}

/*
 * Returns the address of a path to exec again, or 0. The original path preserves the process's
 * name, but it may name a script or a closed descriptor. /proc/self/exe is used then.
 */
static uint64_t path_for_exec(const struct usp_stopped_thread *thread, uint64_t environment,
                              const struct stat *program)
{
    static const char own[] = "/proc/self/exe";
    int32_t pid = thread->task.pid;
    char path[PATH_MAX] = {0};
    uint64_t address = find_given_path(thread, environment);
    usp_live_read(pid, address, sizeof path - 1, path);
    if (leads_to(pid, path, program))
        return address;
    USP_AUTO_FREE char *through_proc = usp_format("/proc/%d/exe", usp_proc_inner_id(pid));
    address = usp_stopped_sp(thread) - sizeof own;
    return leads_to(pid, through_proc, program) &&
                   usp_live_write(pid, address,
                                  (struct usp_bytes){(const uint8_t *)own, sizeof own})
               ? address
               : 0;
}

bool usp_restore_privilege(int32_t pid)
{
    if (usp_has_capability(CAP_SYS_PTRACE)) /* exec keeps privileges under such a tracer */
        return true;
    USP_AUTO_FREE char *path = usp_format("/proc/%d/exe", pid);
    struct stat program;
    /* An unreadable program also hides its process's memory, so its arguments cannot be found. */
    if (stat(path, &program) != 0)
        return usp_proc_has_ended(pid);
    if (!(program.st_mode & (S_ISUID | S_ISGID)) &&
        getxattr(path, "security.capability", NULL, 0) <= 0)
        return true;
    /* The new stack starts with the number of arguments, the arguments, and the environment. */
    struct usp_stopped_thread thread;
    uint64_t argument_count;
    if (!usp_stopped_thread_read((struct usp_task_id){pid, pid}, &thread) ||
        !usp_stopped_read_words(&thread, usp_stopped_sp(&thread), 1, &argument_count))
        return false;
    uint64_t arguments = usp_stopped_sp(&thread) + thread.arch->word_size;
    uint64_t environment = arguments + (argument_count + 1) * thread.arch->word_size;
    struct usp_call_request exec = {
        usp_call_number(thread.arch, USP_CALL_EXECVE),
        {path_for_exec(&thread, environment, &program), arguments, environment}};
    USP_AUTO_FREE char *memory = usp_format("/proc/%d/mem", pid);
    int fd = open(memory, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !exec.arguments[0] || !usp_stopped_call_here(&thread, &exec)) {
        close(fd);
        return false;
    }
    hmput(repeating, pid, fd);
    return true;
}
