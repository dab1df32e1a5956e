#include "libdw_unwinder.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DWARF_REGISTERS = 17
};

typedef int frame_callback(Dwfl_Frame *frame, void *context);
/*
 * dwflst_sample_getframes, which Debian 12's headers do not have. Its wrapper for perf's masks
 * crashes in 0.194 when it is the first to use a Dwfl.
 */
typedef int stacktrace_call(Dwfl *dwfl, Elf *elf, pid_t pid, pid_t tid, const void *stack,
                            size_t stack_size, const Dwarf_Word *registers, uint32_t register_count,
                            const int *numbers, size_t number_count, frame_callback *callback,
                            void *context);

struct libdw_unwinder {
    Dwfl *dwfl;
    Elf *elf; /* any of the process's, for its architecture */
    pid_t pid;
    stacktrace_call *stacktrace;
    int numbers[DWARF_REGISTERS]; /* of the sample's registers, in their order */
    int sp_index;
    const struct usp_perf_state *state;
    size_t count;
    uint64_t addresses[LIBDW_MOST_FRAMES];
};

/* Reading libc's debug file would only slow the peer down. */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)data, (void)name, (void)base;
    (void)path, (void)link, (void)crc, (void)found;
    return -1;
}

static pid_t list_no_threads(Dwfl *dwfl, void *unwinder, void **thread_context)
{
    (void)dwfl, (void)unwinder, (void)thread_context;
    return 0;
}

static bool get_thread(Dwfl *dwfl, pid_t tid, void *unwinder, void **thread_context)
{
    (void)dwfl, (void)tid;
    *thread_context = unwinder;
    return true;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    const struct libdw_unwinder *unwinder = context;
    const struct usp_perf_state *state = unwinder->state;
    uint64_t offset = address - state->registers[unwinder->sp_index];
    if (offset > state->stack_size || state->stack_size - offset < sizeof *word)
        return false;
    memcpy(word, (const uint8_t *)state->stack + offset, sizeof *word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct libdw_unwinder *unwinder = context;
    Dwarf_Word registers[DWARF_REGISTERS];
    for (size_t i = 0; i < DWARF_REGISTERS; i++)
        registers[unwinder->numbers[i]] = unwinder->state->registers[i];
    return dwfl_thread_state_registers(thread, 0, DWARF_REGISTERS, registers);
}

static void report_mapping(struct libdw_unwinder *unwinder, const struct child_mapping *mapping,
                           const struct usp_address_space *space)
{
    uint64_t middle = mapping->start + mapping->size / 2;
    struct usp_address_info place = {.struct_size = sizeof place};
    if (usp_address_space_locate(space, mapping->image ? mapping->start : middle, &place) ||
        place.file_address == USP_NO_ADDRESS)
        return;
    uint64_t bias = (mapping->image ? mapping->start : middle) - place.file_address;
    int fd = mapping->image ? memfd_create("vdso", 0) : -1;
    if (mapping->image && write(fd, mapping->image, mapping->size) != (ssize_t)mapping->size)
        err(2, "cannot copy the vDSO");
    Dwfl_Module *module =
        dwfl_report_elf(unwinder->dwfl, mapping->path, mapping->path, fd, bias, true);
    if (!module)
        errx(2, "%s: %s", mapping->path, dwfl_errmsg(-1));
    if (!unwinder->elf)
        unwinder->elf = dwfl_module_getelf(module, &bias);
}

static stacktrace_call *find_stacktrace_call(void)
{
    return dlsym(RTLD_DEFAULT, "dwflst_sample_getframes");
}

bool libdw_has_form(enum libdw_form form)
{
    return form != LIBDW_STACKTRACE || find_stacktrace_call();
}

struct libdw_unwinder *libdw_unwinder_create(enum libdw_form form,
                                             const struct child_sampler *sampler)
{
    static const Dwfl_Callbacks finders = {.find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = list_no_threads,
                                                  .get_thread = get_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    struct libdw_unwinder *unwinder = calloc(1, sizeof *unwinder);
    if (!unwinder || !(unwinder->dwfl = dwfl_begin(&finders)))
        errx(2, "cannot start libdw");
    unwinder->pid = sampler->pid;
    for (size_t i = 0; i < sampler->mapping_count; i++)
        report_mapping(unwinder, &sampler->mappings[i], sampler->space);
    dwfl_report_end(unwinder->dwfl, NULL, NULL);
    for (int number = 0; number < DWARF_REGISTERS; number++) {
        int index = usp_machine_register_index(sampler->machine, USP_ABI_64, sampler->mask, number);
        unwinder->numbers[must_succeed(index, "a register's index")] = number;
    }
    unwinder->sp_index = usp_machine_sp_index(sampler->machine, USP_ABI_64, sampler->mask);
    if (form == LIBDW_STACKTRACE)
        unwinder->stacktrace = find_stacktrace_call();
    else if (!dwfl_attach_state(unwinder->dwfl, unwinder->elf, sampler->pid, &threads, unwinder))
        errx(2, "dwfl_attach_state: %s", dwfl_errmsg(-1));
    return unwinder;
}

void libdw_unwinder_destroy(struct libdw_unwinder *unwinder)
{
    dwfl_end(unwinder->dwfl);
    free(unwinder);
}

/* It does not ask whether the frame is an activation, which makes libdw look one frame ahead. */
static int keep_frame(Dwfl_Frame *frame, void *context)
{
    struct libdw_unwinder *unwinder = context;
    if (!dwfl_frame_pc(frame, &unwinder->addresses[unwinder->count], NULL))
        return DWARF_CB_ABORT;
    return ++unwinder->count < LIBDW_MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

size_t libdw_unwind(struct libdw_unwinder *unwinder, const struct usp_perf_state *state,
                    const uint64_t **addresses)
{
    unwinder->state = state;
    unwinder->count = 0;
    if (unwinder->stacktrace)
        unwinder->stacktrace(unwinder->dwfl, unwinder->elf, unwinder->pid, unwinder->pid,
                             state->stack, state->stack_size, state->registers,
                             (uint32_t)state->register_count, unwinder->numbers, DWARF_REGISTERS,
                             keep_frame, unwinder);
    else
        dwfl_getthread_frames(unwinder->dwfl, unwinder->pid, keep_frame, unwinder);
    *addresses = unwinder->addresses;
    return unwinder->count;
}

const char *libdw_version(void)
{
    return dwfl_version(NULL);
}
