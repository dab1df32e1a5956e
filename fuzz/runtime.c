/* One thread of a real runtime's core is walked anew, over memory that the input changes. */
#include "fuzz.h"
#include "tampering.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "input/core/core.h"
#include "process/unwind.h"

#include <glob.h>

/* The start of an input. The rest is changes. */
struct choices {
    uint8_t thread;
    uint8_t is_late;     /* if odd, the thread has run on since the sample */
    uint8_t start_frame; /* unless 0, the PC is near that of this frame */
    int8_t pc_offset;
};

struct thread {
    struct usp_core *core;
    const struct usp_core_thread *notes;
    size_t read_count;
    uint64_t *addresses; /* stb_ds array of its frames' */
};

static bool read_all(void *tampering, uint64_t address, size_t size, void *out)
{
    return fuzz_tampered_read(tampering, address, size, out) == size;
}

static size_t read_remote(const struct usp_remote *remote, uint64_t address, size_t size, void *out)
{
    return fuzz_tampered_read(remote->context, address, size, out);
}

static struct usp_snapshot snapshot_of(const struct thread *thread, struct choices choices,
                                       struct fuzz_tampering *tampering)
{
    const struct usp_arch *arch = thread->core->file.arch;
    struct usp_snapshot snapshot = {.arch = arch,

                                    .memory = {.read = read_all, .context = tampering},
                                    .read_code = fuzz_tampered_read,
                                    .code_context = tampering};
    struct usp_registers *registers = &snapshot.registers;
    usp_registers_from_status(arch, thread->notes->registers, registers);
    if (choices.start_frame && arrlenu(thread->addresses))
        registers->pc = thread->addresses[choices.start_frame % arrlenu(thread->addresses)] +
                        (uint64_t)choices.pc_offset;
    usp_register_set(registers, arch->pc, registers->pc);
    return snapshot;
}

/* Twice, as the second walk meets what the first has kept. Returns the stack if it has named a
 * frame. */
static const struct usp_stack *walk(const struct thread *thread, struct choices choices,
                                    struct fuzz_tampering *tampering)
{
    struct usp_tasks *tasks = thread->core->modules.tasks;
    struct usp_thread *task = usp_core_task(thread->core, thread->notes);
    struct usp_runtimes *runtimes = &task->process->runtimes;
    tampering->core = &thread->core->file;
    struct usp_remote remote = {.read = read_remote, .context = tampering, .tid = task->id.tid};
    struct usp_unwind_input input = {.snapshot = snapshot_of(thread, choices, tampering),
                                     .remote = &remote};
    input.moment.thread_pointer =
        thread->notes->thread_pointer ?: input.snapshot.registers.thread_pointer;
    const struct usp_stack *named = NULL;
    for (int round = 0; round < 2; round++) {
        input.moment.time_ns = round && choices.is_late % 2 ? usp_now_ns() : 0;
        tasks->stack.count = 0;
        const struct usp_stack *stack = usp_unwind_thread(tasks, task, &input).stack;
        usp_runtimes_thread_name(runtimes, task->id.tid);
        FUZZ_CHECK(stack->count > 0 && stack->end != USP_END_NOT_YET);
        for (size_t i = 0; i < stack->count; i++) {
            const struct usp_frame_info *info =
                usp_frame_info_at(&runtimes->infos, stack->frames[i].info);
            FUZZ_CHECK(info || !stack->frames[i].info);
            if (info && info->function && strlen(info->function))
                named = stack;
        }
    }
    usp_runtimes_deinit(runtimes);
    return named;
}

/* Those that have frames of their runtime. They last as long as the process. */
static struct thread *find_threads(void)
{
    USP_AUTO_FREE char *pattern = usp_format("%s/*.core", fuzz_fixtures());
    glob_t paths;
    FUZZ_CHECK(glob(pattern, 0, NULL, &paths) == 0);
    struct thread *threads = NULL;
    for (char **path = paths.gl_pathv; *path; path++) {
        struct usp_error error;
        struct usp_core *core =
            usp_core_open(&(struct usp_core_options){.path = usp_strdup(*path)}, &error);
        FUZZ_CHECK(core);
        size_t earlier_count = arrlenu(threads);
        USP_EACH (notes, core->file.notes.threads) {
            struct thread thread = {.core = core, .notes = notes};
            struct fuzz_tampering none = {0};
            const struct usp_stack *stack = walk(&thread, (struct choices){0}, &none);
            if (!stack)
                continue;
            thread.read_count = none.read_count;
            for (size_t i = 0; i < stack->count; i++)
                arrput(thread.addresses, stack->frames[i].address);
            arrput(threads, thread);
        }
        FUZZ_CHECK(arrlenu(threads) > earlier_count);
    }
    globfree(&paths);
    return threads;
}

void fuzz_runtime(struct usp_bytes input)
{
    static struct thread *threads;
    threads = threads ?: find_threads();
    FUZZ_CHECK(arrlenu(threads));
    struct usp_cursor cursor = usp_cursor_over(input);
    struct choices choices;
    usp_read_into(&cursor, sizeof choices, &choices);
    const struct thread *thread = &threads[choices.thread % arrlenu(threads)];
    struct fuzz_tampering tampering = {.usual_read_count = thread->read_count};
    tampering.change_count =
        USP_MIN(usp_cursor_left(&cursor) / sizeof(struct fuzz_change), FUZZ_MOST_CHANGES);
    usp_read_into(&cursor, tampering.change_count * sizeof(struct fuzz_change), tampering.changes);
    walk(thread, choices, &tampering);
}
