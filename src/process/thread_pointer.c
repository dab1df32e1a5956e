/*
 * glibc registers each thread's list of robust mutexes with the kernel. The list's head is in the
 * thread's struct pthread, 16 bytes after the thread id. The thread pointer points to the start of
 * that struct on x86-64, and to its end on aarch64.
 */
#include "process/thread_pointer.h"

#include "base/alloc.h"
#include "base/prefix.h"
#include "object/symbols.h"
#include "os/live.h"
#include "os/proc.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    ID_BEFORE_HEAD = 16,
    X86_64_HEAD_OFFSET = 0x2e0,
    AARCH64_HEAD_OFFSET = 0xe0,
};

/* glibc exports this size for debuggers. */
static uint32_t size_of_pthread(int32_t tid, const struct usp_space *space)
{
    USP_EACH (mapping, space->mappings) {
        const struct usp_module *module = mapping->module;
        const char *name = basename(module->identity.path);
        uint64_t start;
        if (!module->object ||
            !(usp_starts_with(name, "libc.so") || usp_starts_with(name, "libpthread")) ||
            !usp_mapping_file_address(mapping, mapping->addresses.start, &start))
            continue;
        struct usp_range symbol =
            usp_object_symbol_extent(module->object, "_thread_db_sizeof_pthread");
        uint32_t size;
        if (symbol.end && usp_live_read(tid, symbol.start - start + mapping->addresses.start,
                                        sizeof size, &size) == sizeof size)
            return size;
    }
    return 0;
}

uint64_t usp_find_thread_pointer(int32_t tid, const struct usp_arch *arch,
                                 const struct usp_space *space)
{
    uint64_t head = 0;
    size_t head_size;
    int32_t id = 0;
    syscall(SYS_get_robust_list, tid, &head, &head_size);
    usp_live_read(tid, head - ID_BEFORE_HEAD, sizeof id, &id);
    if (id != tid && id != usp_proc_inner_id(tid))
        return 0;
    if (arch == &usp_arch_x86_64)
        return head - X86_64_HEAD_OFFSET;
    uint32_t size = arch == &usp_arch_aarch64 ? size_of_pthread(tid, space) : 0;
    return size ? head - AARCH64_HEAD_OFFSET + size : 0;
}
