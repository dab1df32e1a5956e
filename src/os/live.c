#include "os/live.h"

#include "base/alloc.h"
#include "base/file.h"
#include "os/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

size_t usp_live_read(int32_t tid, uint64_t address, size_t size, void *out)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    /* Linux copies up to the first page that it cannot have. */
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

static size_t read_some(void *tid, uint64_t address, size_t size, void *out)
{
    return usp_live_read(*(const int32_t *)tid, address, size, out);
}

static bool read_all(void *tid, uint64_t address, size_t size, void *out)
{
    return read_some(tid, address, size, out) == size;
}

void usp_live_lend_code(int32_t *tid, struct usp_snapshot *snapshot)
{
    snapshot->read_code = read_some;
    snapshot->code_context = tid;
}

void usp_live_lend_memory(int32_t *tid, struct usp_snapshot *snapshot)
{
    usp_live_lend_code(tid, snapshot);
    snapshot->memory.read = read_all;
    snapshot->memory.context = tid;
}

/* The thread may have ended since its sample, and a process's leader long before. */
static size_t read_remote(const struct usp_remote *remote, uint64_t address, size_t size, void *out)
{
    size_t count = usp_live_read(remote->tid, address, size, out);
    return count || errno != ESRCH ? count : usp_live_read(remote->pid, address, size, out);
}

void usp_live_lend_process(struct usp_task_id task, struct usp_runtime *runtime)
{
    runtime->remote = (struct usp_remote){
        .read = read_remote, .inner_id = usp_proc_inner_id, .pid = task.pid, .tid = task.tid};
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

/* One inode may hold several programs in turn. What one process ended too soon to give, this may.
 */
static bool is_worth_reopening(const struct usp_module *module)
{
    const struct usp_module_identity *identity = &module->identity;
    return module->object ? usp_object_file_has_changed(module->object)
                          : module->tried && (identity->is_32_bit_vdso || identity->build_id.size ||
                                              identity->inode);
}

struct usp_module *usp_live_module(struct usp_module_cache *cache,
                                   const struct usp_module_identity *identity)
{
    struct usp_module *module = usp_module_cache_get(cache, identity);
    if (!is_worth_reopening(module))
        return module;
    usp_module_cache_retire(cache, module);
    return usp_module_cache_get(cache, identity);
}

void usp_live_modules_init(struct usp_live_modules *modules)
{
    modules->files = (struct usp_file_finder){.same_machine = true};
    struct usp_module_finder finder = usp_file_finder_interface(&modules->files);
    modules->cache = usp_module_cache_create(&finder);
}

void usp_live_modules_deinit(struct usp_live_modules *modules)
{
    usp_module_cache_destroy(modules->cache);
    usp_file_finder_deinit(&modules->files);
}

struct update {
    struct usp_live_modules *modules;
    struct usp_space *space;
    uint64_t done_up_to;
};

static void update_mapping(void *context, const struct usp_perf_mapping *found)
{
    struct update *update = context;
    struct usp_module_identity identity = usp_identity_at(found->identity, found->addresses);
    struct usp_mapping mapping = {found->addresses, found->offset,
                                  usp_module_cache_get(update->modules->cache, &identity)};
    usp_space_unmap(update->space, (struct usp_range){update->done_up_to, mapping.addresses.start});
    update->done_up_to = mapping.addresses.end;
    const struct usp_mapping *old = usp_space_find(update->space, mapping.addresses.start);
    if (old && !memcmp(old, &mapping, sizeof mapping))
        return;
    mapping.module = usp_live_module(update->modules->cache, &identity);
    usp_space_map(update->space, mapping);
    update->modules->files.live_pid = identity.pid;
    update->modules->files.live_addresses = mapping.addresses;
    usp_module_open(mapping.module); /* now, before the file can go */
}

bool usp_live_update_space(struct usp_live_modules *modules, struct usp_task_id task,
                           struct usp_space *space)
{
    struct update update = {modules, space, 0};
    if (!usp_proc_mappings(task, update_mapping, &update))
        return false;
    if (!update.done_up_to) { /* it is ending, and its last samples still need what it had */
        errno = ESRCH;
        return false;
    }
    usp_space_unmap(space, (struct usp_range){update.done_up_to, UINT64_MAX});
    return true;
}

/* Far cheaper than reading all mappings, and unlike following the link, it needs no privilege. */
static bool still_maps(int32_t tid, const struct usp_mapping *mapping)
{
    USP_AUTO_FREE char *link = usp_proc_mapping_path(tid, mapping->addresses);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path - 1);
    path[USP_MAX(length, 0)] = '\0';
    return !strcmp(path, mapping->module->identity.path);
}

bool usp_live_still_maps(int32_t tid, const struct usp_space *space, const struct usp_stack *stack)
{
    enum {
        REMEMBERED = 64
    };
    const struct usp_mapping *checked[REMEMBERED] = {0};
    for (size_t i = 0; i < stack->count; i++) {
        const struct usp_mapping *mapping =
            usp_space_find(space, usp_frame_instruction(&stack->frames[i]));
        if (!mapping || !mapping->module->identity.inode)
            continue;
        size_t slot = (size_t)(mapping - space->mappings) % REMEMBERED;
        if (checked[slot] != mapping && !still_maps(tid, mapping))
            return false;
        checked[slot] = mapping;
    }
    return true;
}
