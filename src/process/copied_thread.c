#include "process/copied_thread.h"

#include "os/live.h"
#include "process/thread_pointer.h"
#include "walk/landing.h"

const struct usp_arch *usp_arch_near(const struct usp_space *space, uint64_t pc)
{
    const struct usp_arch *arch = NULL;
    USP_EACH (mapping, space->mappings)
        if (mapping->module->object && (!arch || usp_range_holds(mapping->addresses, pc)))
            arch = mapping->module->object->arch;
    return arch;
}

bool usp_registers_of_waiting(const struct usp_space *space, struct usp_waiting_place place,
                              struct usp_thread_registers *registers)
{
    const struct usp_arch *arch = usp_arch_near(space, place.pc);
    if (!arch)
        return false;
    *registers = (struct usp_thread_registers){.arch = arch, .values.pc = place.pc};
    usp_register_set(&registers->values, arch->sp, place.sp);
    usp_register_set(&registers->values, arch->pc, place.pc);
    return true;
}

void usp_copied_thread_set(struct usp_copied_thread *copy, struct usp_thread *thread,
                           const struct usp_thread_registers *registers,
                           const struct usp_stack_bytes *top)
{
    copy->thread = thread;
    copy->registers = *registers;
    memcpy(&copy->top, top, offsetof(struct usp_stack_bytes, data) + top->size);
}

void usp_copied_thread_read_stack(struct usp_copied_thread *copy, struct usp_thread *thread)
{
    copy->thread = thread;
    usp_copy_stack(thread->id.tid, &copy->registers, &copy->top);
}

static bool holds(const struct usp_stack_bytes *bytes, uint64_t address, size_t size)
{
    uint64_t offset = address - bytes->address;
    return offset < bytes->size && size <= bytes->size - offset;
}

static bool read_elsewhere(void *context, uint64_t address, size_t size, void *out)
{
    struct usp_copied_thread *copy = context;
    struct usp_stack_bytes *window = &copy->window;
    copy->has_strayed = true;
    /* A frame's slots are read in any order. */
    if (!holds(window, address, size))
        usp_copy_stack_at(copy->thread->id.tid, address, window);
    if (!holds(window, address, size))
        return usp_live_read(copy->thread->id.tid, address, size, out) == size;
    memcpy(out, window->data + (address - window->address), size);
    return true;
}

/* Such code is read from the process, which may rewrite it as soon as the thread runs on. */
static bool has_left_generated_code(const struct usp_space *space, const struct usp_stack *stack)
{
    for (size_t i = 1; i < stack->count; i++)
        if (usp_via_is_guess(stack->frames[i].via) &&
            usp_is_generated(space, usp_frame_instruction(&stack->frames[i - 1])))
            return true;
    return false;
}

void usp_copied_thread_unwind(struct usp_copied_thread *copy, struct usp_tasks *tasks,
                              size_t kernel_count)
{
    const struct usp_stack_bytes *top = &copy->top;
    struct usp_unwind_input input = {
        .first = kernel_count,
        .snapshot = {.arch = copy->registers.arch,
                     .registers = copy->registers.values,
                     .signature_mask = copy->registers.signature_mask,
                     .memory = {.stack_address = top->address,
                                .stack = {top->data, top->size},
                                .read = read_elsewhere,
                                .context = copy}},
        .moment.thread_pointer = copy->registers.values.thread_pointer,
    };
    tasks->stack.count = kernel_count;
    copy->window.size = 0;
    copy->has_strayed = false;
    struct usp_unwound unwound = usp_unwind_thread(tasks, copy->thread, &input);
    copy->stack = unwound.stack;
    copy->has_strayed |=
        unwound.has_read_process || has_left_generated_code(input.snapshot.space, &tasks->stack);
    copy->lacks_thread_pointer =
        unwound.lacks_thread_pointer ||
        (unwound.stack->end == USP_END_RUNTIME_FRAMES_MISSING && !input.moment.thread_pointer);
}

void usp_copied_thread_unwind_waiting(struct usp_copied_thread *copy, struct usp_tasks *tasks)
{
    usp_copied_thread_unwind(copy, tasks, 0);
    if (!copy->lacks_thread_pointer &&
        (!tasks->stack.is_of_fiber || copy->registers.values.thread_pointer))
        return;
    copy->registers.values.thread_pointer = usp_find_thread_pointer(
        copy->thread->id.tid, copy->registers.arch, &copy->thread->process->space);
    if (copy->registers.values.thread_pointer)
        usp_copied_thread_unwind(copy, tasks, 0);
}

bool usp_copied_thread_is_at_system_call(const struct usp_copied_thread *copy)
{
    static const unsigned distances[] = {0, 2, 4};
    const struct usp_registers *values = &copy->registers.values;
    struct usp_snapshot snapshot = {.arch = copy->registers.arch,
                                    .space = &copy->thread->process->space};
    uint64_t pc = values->pc | (values->mode == USP_MODE_THUMB ? snapshot.arch->mode_bit : 0);
    for (size_t i = 0; i < USP_COUNT(distances); i++) {
        struct usp_instruction instruction = usp_snapshot_instruction(&snapshot, pc - distances[i]);
        if (instruction.flow == USP_FLOW_SYSTEM_CALL && instruction.length >= distances[i])
            return true;
    }
    return false;
}
