#include "input/core/core.h"

#include "base/file.h"
#include "input/core/link_map.h"
#include "process/unwind.h"

#include <elf.h>
#include <signal.h>
#include <unistd.h>

/* Maps all the code that the core holds as generated code. Files are later mapped over it. */
static void map_generated_code(struct usp_core_modules *modules)
{
    struct usp_module *module = usp_core_module(modules, "//anon", (struct usp_core_load){0});
    USP_EACH (segment, modules->core->segments)
        if (segment->executable && segment->bytes.size)
            usp_core_map(modules, (struct usp_mapping){segment->addresses, 0, module});
}

/* gdb writes no segment for memory that it does not dump. The file's own header then decides. */
static bool may_hold_code(const struct usp_core_file *core, const struct usp_core_mapping *mapping,
                          const struct usp_object *header, const struct usp_core_load *load)
{
    const struct usp_segment *dumped = usp_core_segment(core, mapping->addresses.start);
    if (dumped || !header)
        return !dumped || dumped->executable;
    uint64_t bias = usp_core_bias(header, load);
    USP_EACH (segment, header->segments)
        if (segment->executable && segment->addresses.start + bias < mapping->addresses.end &&
            segment->addresses.end + bias > mapping->addresses.start)
            return true;
    return false;
}

/* Here and below, the mappings from `first` up to `end` are of one file. */
static struct usp_core_load load_of(const struct usp_core_mapping *first,
                                    const struct usp_core_mapping *end, uint64_t entry)
{
    bool is_program = entry >= first->addresses.start && entry < end[-1].addresses.end;
    return (struct usp_core_load){.header = first->offset ? 0 : first->addresses.start,
                                  .entry = is_program ? entry : 0};
}

static void map_listed_file(struct usp_core *core, const struct usp_core_mapping *first,
                            const struct usp_core_mapping *end, uint64_t entry)
{
    struct usp_core_modules *modules = &core->modules;
    struct usp_core_load load = load_of(first, end, entry);
    struct usp_object *header = usp_core_header_at(modules->core, load.header);
    struct usp_module *module = NULL;
    for (const struct usp_core_mapping *mapping = first; mapping < end; mapping++) {
        if (!may_hold_code(modules->core, mapping, header, &load))
            continue;
        if (!module)
            module = usp_core_module(modules, first->path, load);
        if (mapping->offset)
            usp_module_open(module);
        struct usp_module *embedded =
            usp_module_may_embed(module, mapping->offset)
                ? usp_core_embedded_module(modules, module->identity.path, mapping)
                : NULL;
        usp_core_map(modules,
                     (struct usp_mapping){mapping->addresses, mapping->offset, embedded ?: module});
    }
    usp_object_destroy(header);
}

/* Notes the file's code that may have moved into other memory. All files have been mapped. */
static void infer_moved_code(struct usp_core *core, const struct usp_core_mapping *first,
                             const struct usp_core_mapping *end, uint64_t entry)
{
    struct usp_core_modules *modules = &core->modules;
    struct usp_process *process = usp_core_task(core, core->file.notes.threads)->process;
    for (const struct usp_core_mapping *mapping = first; mapping < end; mapping++) {
        const struct usp_mapping *after = usp_space_find(modules->space, mapping->addresses.end);
        if (!usp_substitute_before(modules->space, mapping->addresses.start, mapping->offset) &&
            !(after && usp_mapping_is_substitute(after)))
            continue;
        struct usp_module *module =
            usp_core_module(modules, first->path, load_of(first, end, entry));
        usp_moved_code_infer(&process->moved_code, modules->space,
                             (struct usp_mapping){mapping->addresses, mapping->offset, module});
    }
}

/*
 * Whether the mapping belongs to the same load as the one before. An offset of 0 starts a new load
 * unless it is close by, since two segments of a small file can both start in its first page.
 */
static bool continues_file(const struct usp_core_mapping *mapping)
{
    const struct usp_core_mapping *previous = mapping - 1;
    return !strcmp(mapping->path, previous->path) &&
           (mapping->offset ||
            mapping->addresses.start - previous->addresses.start <= USP_LARGEST_PAGE);
}

typedef void file_visitor(struct usp_core *core, const struct usp_core_mapping *first,
                          const struct usp_core_mapping *end, uint64_t entry);

static void visit_listed_files(struct usp_core *core, file_visitor *visit)
{
    const struct usp_core_mapping *first = core->file.notes.mappings;
    const struct usp_core_mapping *all_end = first + arrlenu(first);
    uint64_t entry = usp_core_auxiliary(&core->file.notes, core->file.arch, AT_ENTRY);
    while (first < all_end) {
        const struct usp_core_mapping *end = first + 1;
        while (end < all_end && continues_file(end))
            end++;
        visit(core, first, end, entry);
        first = end;
    }
}

static void map_vdso(struct usp_core_modules *modules)
{
    const struct usp_core_file *core = modules->core;
    struct usp_core_load load = {.header =
                                     usp_core_auxiliary(&core->notes, core->arch, AT_SYSINFO_EHDR)};
    const struct usp_segment *segment = load.header ? usp_core_segment(core, load.header) : NULL;
    if (segment)
        usp_core_map(modules, (struct usp_mapping){{load.header, segment->addresses.end},
                                                   0,
                                                   usp_core_module(modules, "[vdso]", load)});
}

struct usp_thread *usp_core_task(struct usp_core *core, const struct usp_core_thread *thread)
{
    const struct usp_core_notes *notes = &core->file.notes;
    int32_t pid = notes->pid > 0 ? notes->pid : notes->threads->tid;
    return usp_tasks_thread(core->modules.tasks, (struct usp_task_id){pid, thread->tid});
}

static size_t read_some(void *file, uint64_t address, size_t size, void *out)
{
    return usp_core_read(file, address, size, out);
}

struct usp_core *usp_core_open(const struct usp_core_options *options, struct usp_error *error)
{
    struct usp_core *core = USP_NEW(struct usp_core);
    usp_core_modules_init(&core->modules, &core->file, options);
    if (!usp_core_file_open(&core->file, options->path, error)) {
        usp_core_close(core);
        return NULL;
    }
    core->modules.space = &usp_core_task(core, core->file.notes.threads)->process->space;
    map_generated_code(&core->modules);
    if (core->file.notes.mappings) {
        visit_listed_files(core, map_listed_file);
        visit_listed_files(core, infer_moved_code);
        struct usp_process *process = usp_core_task(core, core->file.notes.threads)->process;
        usp_moved_code_compare(&process->moved_code, &process->space,
                               (struct usp_range){0, UINT64_MAX},
                               &(struct usp_code_source){read_some, &core->file, 0});
    } else {
        usp_core_map_by_link_map(&core->modules);
    }
    map_vdso(&core->modules);
    return core;
}

void usp_core_close(struct usp_core *core)
{
    usp_core_modules_deinit(&core->modules);
    usp_core_file_close(&core->file);
    free(core);
}

static bool read_all(void *file, uint64_t address, size_t size, void *out)
{
    return usp_core_read(file, address, size, out) == size;
}

/* A core omits read-only file mappings, and a JVM keeps its shared classes in such a file. */
static size_t read_mapped_file(const struct usp_core *core, uint64_t address, size_t size,
                               void *out)
{
    const char *sysroot = core->modules.options.sysroot;
    USP_EACH (mapping, core->file.notes.mappings) {
        if (!usp_range_holds(mapping->addresses, address))
            continue;
        USP_AUTO_CLOSE int fd = usp_open_regular(sysroot, mapping->path, NULL);
        if (fd < 0)
            return 0;
        ssize_t count = pread(fd, out, USP_MIN(size, mapping->addresses.end - address),
                              (off_t)(address - mapping->addresses.start + mapping->offset));
        return count < 0 ? 0 : (size_t)count;
    }
    return 0;
}

static size_t read_remote(const struct usp_remote *remote, uint64_t address, size_t size, void *out)
{
    const struct usp_core *core = remote->context;
    return usp_core_read(&core->file, address, size, out)
               ?: read_mapped_file(core, address, size, out);
}

static struct usp_snapshot snapshot_of(struct usp_core *core, const struct usp_core_thread *thread)
{
    struct usp_core_file *file = &core->file;
    struct usp_snapshot snapshot = {.arch = file->arch,

                                    .signature_mask = thread->signature_mask,
                                    .read_code = read_some,
                                    .code_context = file};
    usp_registers_from_status(file->arch, thread->registers, &snapshot.registers);
    uint64_t sp = snapshot.registers.value[file->arch->sp];
    snapshot.memory = (struct usp_memory){.stack_address = sp,
                                          .stack = usp_core_bytes_at(file, sp),
                                          .read = read_all,
                                          .context = file};
    return snapshot;
}

/* Returns the name from malloc, or NULL. All four architectures number their signals alike. */
static char *signal_name(int number)
{
    /* SIGSTOP comes from a debugger. */
    const char *name = number == SIGSTOP ? NULL : sigabbrev_np(number);
    return name ? usp_format("SIG%s", name) : NULL;
}

static void note_unverified_modules(const struct usp_core *core, struct usp_raw_profile *raw)
{
    struct usp_profile *profile = raw->profile;
    struct usp_module *program = core->modules.program;
    if (program && !usp_module_open(program) && program->problem) {
        USP_AUTO_FREE char *note = usp_format("%s; --exe names the program", program->problem);
        usp_profile_note(profile, core->modules.options.exe_path ? program->problem : note);
    }
    USP_EACH (entry, raw->modules) {
        const struct usp_module *module = entry->module;
        if (module == program)
            profile->modules[entry - raw->modules].problem = 0;
        if (!module || !module->object || module->identity.build_id.size ||
            !strcmp(module->identity.path, "[vdso]"))
            continue;
        USP_AUTO_FREE char *note =
            usp_format("%s: the core has no build id for it, so only its layout was checked",
                       module->object->path);
        usp_profile_note(profile, note);
    }
}

struct usp_raw_profile *usp_core_collect(struct usp_core *core)
{
    const struct usp_core_notes *notes = &core->file.notes;
    struct usp_tasks *tasks = core->modules.tasks;
    USP_AUTO_FREE char *fault = signal_name(notes->threads->signal_number);
    USP_EACH (thread, notes->threads) {
        struct usp_remote remote = {.read = read_remote, .context = core, .tid = thread->tid};
        struct usp_unwind_input input = {.snapshot = snapshot_of(core, thread), .remote = &remote};
        input.moment.thread_pointer = input.snapshot.registers.thread_pointer =
            thread->thread_pointer ?: input.snapshot.registers.thread_pointer;
        struct usp_thread *task = usp_core_task(core, thread);
        tasks->stack.count = 0;
        struct usp_sample_event sample = {
            .stack = usp_unwind_thread(tasks, task, &input).stack,
            .values = &(struct usp_value){.type.event = fault},
            .value_count = thread == notes->threads,
            .comm = notes->comm,
        };
        usp_collector_add(tasks->collector, task, &sample);
    }
    struct usp_raw_profile *raw = usp_collector_take(tasks->collector);
    note_unverified_modules(core, raw);
    return raw;
}
