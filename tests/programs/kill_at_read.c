/* Preloaded into a reader, this kills the process that it reads, at large read number KILL_AT. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    static long count;
    long last = strtol(getenv("KILL_AT") ?: "0", NULL, 10);
    if (local->iov_len > 100000 && ++count == last && !kill(pid, SIGKILL))
        while (syscall(SYS_process_vm_readv, pid, local, 1, remote, 1, flags) > 0)
            usleep(1000);
    return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}
