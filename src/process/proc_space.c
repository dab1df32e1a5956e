#include "process/proc_space.h"

#include "base/alloc.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

struct reading {
    struct usp_modules *modules;
    bool doubts_files;
    const struct usp_space *old;
    struct usp_space space;
    struct usp_moved_code *moved;
    bool has_substitutes;
};

static struct usp_module *module_of(const struct reading *reading,
                                    const struct usp_mapping_event *found)
{
    struct usp_module_identity identity = usp_identity_at(found->identity, found->addresses);
    const struct usp_mapping *old = usp_space_find(reading->old, found->addresses.start);
    if (old && !reading->doubts_files) {
        struct usp_module *known = usp_module_cache_get(reading->modules->cache, &identity);
        bool holds_moved_code = known->tried &&
                                usp_space_find(&reading->moved->proved, found->addresses.start) &&
                                usp_mapping_is_substitute(&(struct usp_mapping){.module = known});
        if (known == old->module || holds_moved_code)
            return known;
    }
    return usp_modules_open_live(reading->modules, found);
}

static void add_code(struct reading *reading, struct usp_mapping mapping)
{
    const struct usp_mapping *before = usp_space_find(&reading->space, mapping.addresses.start - 1);
    struct usp_mapping previous = before ? *before : (struct usp_mapping){0};
    usp_space_map(&reading->space, mapping);
    if (!usp_mapping_is_substitute(&mapping))
        return usp_moved_code_forget(reading->moved, mapping.addresses);
    reading->has_substitutes = true;
    usp_moved_code_displace(reading->moved, reading->old, mapping.addresses);
    if (previous.module)
        usp_moved_code_infer(reading->moved, &reading->space, previous);
}

/* Most files that hold data are not ELF, and need not be tried at each reading. */
static struct usp_module *module_of_data(const struct reading *reading,
                                         const struct usp_mapping_event *found)
{
    struct usp_module *known = usp_module_cache_get(reading->modules->cache, &found->identity);
    return known->tried && !known->object ? known : usp_modules_open_live(reading->modules, found);
}

static void read_mapping(void *context, const struct usp_mapping_event *found)
{
    struct reading *reading = context;
    struct usp_mapping mapping = {found->addresses, found->offset, NULL};
    if (found->executable) {
        mapping.module = module_of(reading, found);
        add_code(reading, mapping);
    }
    if (!reading->has_substitutes || !found->identity.inode ||
        !usp_substitute_before(&reading->space, found->addresses.start, found->offset))
        return;
    mapping.module = mapping.module ?: module_of_data(reading, found);
    usp_moved_code_infer(reading->moved, &reading->space, mapping);
}

/* libhugetlbfs can move a program's data too. Then only the kernel knows where its file was. */
static void infer_program(struct reading *reading, struct usp_task_id task)
{
    struct usp_descendant facts;
    const struct usp_mapping *cover = usp_proc_descendant(task.tid, &facts)
                                          ? usp_space_find(&reading->space, facts.code.start)
                                          : NULL;
    if (!cover || !usp_mapping_is_substitute(cover) ||
        usp_space_find(&reading->moved->presumed, facts.code.start))
        return;
    USP_AUTO_FREE char *link = usp_proc_task_path(task, "exe");
    char path[PATH_MAX] = {0};
    struct stat status;
    if (readlink(link, path, sizeof path - 1) <= 0 || stat(link, &status) != 0)
        return;
    struct usp_mapping_event program = {
        .identity = {
            .path = path, .device = status.st_dev, .inode = status.st_ino, .pid = task.pid}};
    struct usp_module *module = module_of_data(reading, &program);
    USP_EACH (segment, module->object ? module->object->segments : NULL)
        if (segment->executable)
            return usp_moved_code_infer(
                reading->moved, &reading->space,
                usp_segment_mapping(module, segment, facts.code.start - segment->addresses.start));
}

/* Changes only the mappings that differ. */
static void assign(const struct usp_space *from, struct usp_space *space)
{
    uint64_t done_up_to = 0;
    USP_EACH (mapping, from->mappings) {
        usp_space_unmap(space, (struct usp_range){done_up_to, mapping->addresses.start});
        done_up_to = mapping->addresses.end;
        const struct usp_mapping *old = usp_space_find(space, mapping->addresses.start);
        if (!old || memcmp(old, mapping, sizeof *mapping) != 0)
            usp_space_map(space, *mapping);
    }
    usp_space_unmap(space, (struct usp_range){done_up_to, UINT64_MAX});
}

bool usp_proc_space_read(struct usp_modules *modules, struct usp_task_id task, bool doubts_files,
                         struct usp_space *space, struct usp_moved_code *moved)
{
    struct reading reading = {modules, doubts_files, space, .moved = moved};
    /* A process that is ending shows none, but its last samples still need those that it had. */
    bool is_read = usp_proc_mappings(task, read_mapping, &reading);
    int cause = errno;
    if (is_read && reading.has_substitutes) {
        infer_program(&reading, (struct usp_task_id){task.pid, usp_proc_living_thread(task.pid)});
        struct usp_code_source source = usp_live_code_source(&task.pid);
        usp_moved_code_compare(moved, &reading.space, (struct usp_range){0, UINT64_MAX}, &source);
    }
    if (is_read)
        assign(&reading.space, space);
    usp_space_deinit(&reading.space);
    errno = cause;
    return is_read;
}
