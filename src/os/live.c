#include "os/live.h"

#include "base/alloc.h"
#include "base/file.h"
#include "os/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

size_t usp_live_read(int32_t tid, uint64_t address, size_t size, void *out)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    /* Linux copies up to the first page that it cannot read. */
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

size_t usp_live_read_process(int32_t pid, uint64_t address, size_t size, void *out)
{
    size_t count = usp_live_read(pid, address, size, out);
    int32_t tid = count || errno != ESRCH ? pid : usp_proc_living_thread(pid);
    return tid == pid ? count : usp_live_read(tid, address, size, out);
}

static size_t read_some(void *tid, uint64_t address, size_t size, void *out)
{
    return usp_live_read(*(const int32_t *)tid, address, size, out);
}

static bool read_all(void *tid, uint64_t address, size_t size, void *out)
{
    return read_some(tid, address, size, out) == size;
}

void usp_live_set_code_reader(int32_t *tid, struct usp_snapshot *snapshot)
{
    snapshot->read_code = read_some;
    snapshot->code_context = tid;
}

void usp_live_set_memory_reader(int32_t *tid, struct usp_snapshot *snapshot)
{
    usp_live_set_code_reader(tid, snapshot);
    snapshot->memory.read = read_all;
    snapshot->memory.context = tid;
}

enum {
    LARGEST_STATUS = 512
};

const struct usp_arch *usp_live_registers(int32_t tid, struct usp_registers *registers)
{
    uint8_t values[LARGEST_STATUS];
    struct iovec set = {values, sizeof values};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &set) != 0)
        return NULL;
    const struct usp_arch *arch = usp_arch_from_status_size(set.iov_len);
    if (arch)
        usp_registers_from_status(arch, (struct usp_bytes){values, set.iov_len}, registers);
    else
        errno = ENOEXEC;
    return arch;
}

bool usp_live_set_pc(const struct usp_arch *arch, int32_t tid, uint64_t pc)
{
    uint8_t values[LARGEST_STATUS];
    struct iovec set = {values, sizeof values};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &set) != 0)
        return false;
    for (size_t i = 0; i < arch->status_register_count; i++)
        if (arch->status_registers[i] == arch->pc)
            memcpy(values + i * arch->word_size, &pc, arch->word_size);
    return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &set) == 0;
}

bool usp_live_write(int32_t tid, uint64_t address, struct usp_bytes bytes)
{
    USP_AUTO_FREE char *path = usp_format("/proc/%d/mem", tid);
    USP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && pwrite(fd, bytes.data, bytes.size, (off_t)address) == (ssize_t)bytes.size;
}
