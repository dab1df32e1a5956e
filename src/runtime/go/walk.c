#include "runtime/go/walk.h"

#include "walk/row_choice.h"

enum {
    WORD = sizeof(uint64_t)
};

static const struct usp_go_layout *layout_of(const struct usp_go_walk *walk)
{
    return walk->runtime->file->data;
}

static bool is_in(const struct usp_go_walk *walk, struct usp_range code, uint64_t address)
{
    return usp_range_holds(code, address - walk->runtime->bias);
}

static const struct usp_go_switch *switch_at(const struct usp_go_walk *walk, uint64_t address)
{
    const struct usp_go_switch *switches = layout_of(walk)->switches;
    for (size_t i = 0; i < USP_GO_SWITCH_KIND_COUNT; i++)
        if (is_in(walk, switches[i].away, address))
            return &switches[i];
    return NULL;
}

static bool owns(const struct usp_plugin *plugin, uint64_t address)
{
    const struct usp_go_walk *walk = (const struct usp_go_walk *)plugin;
    return !layout_of(walk)->unknown_function && switch_at(walk, address);
}

/* The state of a thread that runs on changes at once, so only a capture of it will do. */
static void seek_thread(struct usp_go_walk *walk, const struct usp_snapshot *snapshot)
{
    const struct usp_moment *moment = &walk->runtime->moment;
    if (walk->has_sought_thread)
        return;
    walk->has_sought_thread = true;
    if (moment->capture.count == USP_GO_CAPTURED_FRAMES) {
        memcpy(&walk->thread, moment->capture.frames, sizeof walk->thread);
    } else if (usp_moment_is_still(moment)) {
        struct usp_capturer *capturer = &walk->reader->capturer;
        unsigned g = snapshot->arch == &usp_arch_aarch64 ? USP_GO_AARCH64_G : USP_GO_X86_64_G;
        const struct usp_registers *registers = &snapshot->registers;
        capturer->thread_pointer = moment->thread_pointer;
        usp_go_read_thread(capturer, &capturer->config.go,
                           usp_register_known(registers, g) ? registers->value[g] : 0,
                           &walk->thread);
        walk->has_read_process = true;
    }
}

static uint64_t word_at(const struct usp_slow_path *path, uint64_t address)
{
    uint64_t word;
    return usp_memory_read(&path->snapshot->memory, address, WORD, &word) ? word : 0;
}

static uint64_t sp_of(const struct usp_slow_path *path)
{
    return path->state.registers.value[path->snapshot->arch->sp];
}

/* Go preserves no registers. Those of C come back from the frame of crosscall2. */
static struct usp_registers registers_at(const struct usp_arch *arch, uint64_t pc, uint64_t sp)
{
    struct usp_registers registers = {.pc = pc};
    usp_register_set(&registers, arch->pc, pc);
    usp_register_set(&registers, arch->sp, sp);
    return registers;
}

/* The caller of a frame of `function` that lies at `sp`. A link register is saved at the bottom. */
static struct usp_registers caller_of(const struct usp_slow_path *path,
                                      const struct usp_go_switch *function, uint64_t sp)
{
    const struct usp_arch *arch = path->snapshot->arch;
    uint64_t end = sp + (uint64_t)function->frame_size;
    return usp_has_link_register(arch) ? registers_at(arch, word_at(path, sp), end)
                                       : registers_at(arch, word_at(path, end), end + WORD);
}

/* asmcgocall and systemstack have their frames on the goroutine's stack, at its saved SP. */
static bool return_to_goroutine(struct usp_go_walk *walk, struct usp_slow_path *path,
                                const struct usp_go_switch *function)
{
    struct usp_go_thread *thread = &walk->thread;
    struct usp_registers caller = caller_of(path, function, thread->sp);
    if (!usp_range_holds(thread->stack, thread->sp) ||
        !is_in(walk, layout_of(walk)->systemstack_switch, thread->pc))
        return false;
    thread->sp = 0;
    return usp_slow_path_switch(path, &caller, true);
}

/* morestack and mcall never return. They save their caller's registers, and it is resumed there. */
static bool resume_goroutine(struct usp_go_walk *walk, struct usp_slow_path *path)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_go_thread *thread = &walk->thread;
    struct usp_registers caller = registers_at(arch, thread->pc, thread->sp);
    if (thread->link)
        usp_register_set(&caller, arch->link_register, thread->link);
    if (!usp_range_holds(thread->stack, thread->sp) ||
        is_in(walk, layout_of(walk)->systemstack_switch, thread->pc))
        return false;
    thread->sp = 0;
    return usp_slow_path_switch(path, &caller, true);
}

/* gogo has loaded the goroutine's SP. It loads and clears the link register, and then jumps. */
static bool enter_goroutine(struct usp_go_walk *walk, struct usp_slow_path *path)
{
    const struct usp_arch *arch = path->snapshot->arch;
    const struct usp_registers *own = &path->state.registers;
    struct usp_go_thread *thread = &walk->thread;
    struct usp_registers caller = registers_at(arch, thread->pc, sp_of(path));
    if (thread->link || usp_register_known(own, arch->link_register))
        usp_register_set(&caller, arch->link_register,
                         thread->link ?: own->value[arch->link_register]);
    if (!usp_range_holds(thread->stack, sp_of(path)) ||
        !usp_space_find(path->snapshot->space, thread->pc))
        return false;
    thread->sp = thread->pc = 0;
    return usp_slow_path_switch(path, &caller, false);
}

/*
 * cgocallback has a frame on each stack. The one on the thread's leads to the C code. The one on
 * the goroutine's lies just below where the goroutine had left for C, and holds its saved PC.
 */
static bool return_to_c(struct usp_go_walk *walk, struct usp_slow_path *path,
                        const struct usp_go_switch *function)
{
    struct usp_go_thread *thread = &walk->thread;
    struct usp_registers caller = caller_of(path, function, thread->callback_sp);
    struct usp_registers saved = caller_of(path, function, sp_of(path));
    if (!thread->callback_sp || !usp_range_holds(thread->stack, sp_of(path)) ||
        !is_in(walk, layout_of(walk)->config.crosscall2, caller.pc))
        return false;
    uint64_t outer = word_at(path, thread->callback_sp + layout_of(walk)->callback_link);
    thread->callback_sp = outer > thread->callback_sp ? outer : 0;
    thread->sp = saved.value[path->snapshot->arch->sp];
    thread->pc = saved.pc;
    return usp_slow_path_switch(path, &caller, true);
}

/* Whether morestack or mcall has put SP at most two words below a frame of cgocallback. */
static bool is_in_callback(const struct usp_go_walk *walk, const struct usp_slow_path *path)
{
    const struct usp_go_config *config = &layout_of(walk)->config;
    for (uint64_t gap = 0; gap <= 2 * WORD; gap += WORD)
        if (is_in(walk, config->crosscall2,
                  word_at(path, sp_of(path) + gap + config->callback_return)))
            return true;
    return false;
}

static bool has_entered(const struct usp_go_walk *walk, const struct usp_stack *stack,
                        struct usp_range function)
{
    for (size_t i = walk->first; i < stack->count; i++)
        if (is_in(walk, function, usp_frame_instruction(&stack->frames[i])))
            return true;
    return false;
}

/* The scheduler works for no goroutine, so its frames lead to the thread's root. */
static bool is_scheduler(struct usp_go_walk *walk, const struct usp_slow_path *path,
                         const struct usp_go_switch *function)
{
    if ((function->kind != USP_GO_SCHEDULES && function->kind != USP_GO_GROWS_STACK) ||
        is_in_callback(walk, path))
        return false;
    if (function->kind == USP_GO_SCHEDULES ||
        has_entered(walk, path->stack, layout_of(walk)->schedule))
        return true;
    /* morestack also preempts, and the goroutine is let go a little before schedule is called. */
    seek_thread(walk, path->snapshot);
    return walk->thread.g0_stack.end && !walk->thread.goroutine;
}

static bool cross(struct usp_go_walk *walk, struct usp_slow_path *path,
                  const struct usp_go_switch *function)
{
    seek_thread(walk, path->snapshot);
    switch (function->kind) {
    case USP_GO_CALLS_BACK:
        return return_to_c(walk, path, function);
    case USP_GO_RESUMES:
        return enter_goroutine(walk, path);
    case USP_GO_CALLS_C:
    case USP_GO_CALLS_SYSTEM:
        return return_to_goroutine(walk, path, function);
    default:
        return resume_goroutine(walk, path);
    }
}

static enum usp_end leave(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    struct usp_go_walk *walk = (struct usp_go_walk *)plugin;
    const struct usp_go_switch *function =
        switch_at(walk, usp_frame_instruction(usp_slow_path_frame(path)));
    if (path->stack->count == USP_MAX_FRAMES)
        return USP_END_DEPTH_LIMIT;
    bool is_complete = is_scheduler(walk, path, function);
    /* A thread that is parked for its locked goroutine waits on that one's behalf. */
    if (is_complete && has_entered(walk, path->stack, layout_of(walk)->stoplockedm) &&
        cross(walk, path, function))
        return USP_END_NOT_YET;
    if (!is_complete && cross(walk, path, function))
        return USP_END_NOT_YET;
    /* The rows keep to one stack. Later switches would then be paired with the wrong frames. */
    walk->thread = (struct usp_go_thread){0};
    walk->has_sought_thread = true;
    bool had_skipped = path->has_skipped_frames;
    enum usp_end end = usp_slow_path_step(path);
    path->has_skipped_frames = had_skipped || !is_complete;
    return end;
}

struct usp_plugin *usp_go_begin_walk(struct usp_go_walk *walk, const struct usp_runtime *runtime,
                                     struct usp_remote_capturer *reader, size_t first)
{
    *walk = (struct usp_go_walk){.plugin = {.owns = owns, .walk = leave},
                                 .runtime = runtime,
                                 .reader = reader,
                                 .first = first};
    return &walk->plugin;
}
