#include "os/thread_copy.h"

#include "os/live.h"
#include "process/thread_pointer.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

static uint64_t signature_mask_of(int32_t tid)
{
    struct {
        uint64_t data;
        uint64_t code;
    } masks = {0};
    ptrace(PTRACE_GETREGSET, tid, NT_ARM_PAC_MASK, &(struct iovec){&masks, sizeof masks});
    return masks.code;
}

bool usp_registers_of_paused(int32_t tid, struct usp_thread_registers *registers)
{
    const struct usp_arch *arch = registers->arch = usp_live_registers(tid, &registers->values);
    registers->signature_mask = 0;
    if (arch && arch->elf_machine == EM_AARCH64) {
        registers->signature_mask = signature_mask_of(tid);
        uint64_t *pointer = &registers->values.thread_pointer;
        ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &(struct iovec){pointer, sizeof *pointer});
    }
    return arch;
}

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

/* Takes in the red zone, but not the page below: Linux logs a read from beneath a stack's end. */
static void copy_from(int32_t tid, uint64_t address, struct usp_stack_bytes *bytes)
{
    bytes->address = address - USP_MIN(address % USP_SMALLEST_PAGE, USP_RED_ZONE);
    bytes->size = usp_live_read(tid, bytes->address, sizeof bytes->data, bytes->data);
}

void usp_copy_stack(int32_t tid, const struct usp_thread_registers *registers,
                    struct usp_stack_bytes *top)
{
    copy_from(tid, registers->values.value[registers->arch->sp], top);
}

void usp_thread_copy_copy(struct usp_thread_copy *copy, struct usp_task_id task,
                          const struct usp_thread_registers *registers,
                          const struct usp_stack_bytes *top)
{
    copy->task = task;
    copy->registers = *registers;
    memcpy(&copy->top, top, offsetof(struct usp_stack_bytes, data) + top->size);
}

void usp_thread_copy_stack(struct usp_thread_copy *copy, struct usp_task_id task)
{
    copy->task = task;
    usp_copy_stack(task.tid, &copy->registers, &copy->top);
}

static bool holds(const struct usp_stack_bytes *bytes, uint64_t address, size_t size)
{
    uint64_t offset = address - bytes->address;
    return offset < bytes->size && size <= bytes->size - offset;
}

static bool read_elsewhere(void *context, uint64_t address, size_t size, void *out)
{
    struct usp_thread_copy *copy = context;
    struct usp_stack_bytes *window = &copy->window;
    copy->has_strayed = true;
    /* A frame's slots are read in any order. */
    if (!holds(window, address, size))
        copy_from(copy->task.tid, address, window);
    if (!holds(window, address, size))
        return usp_live_read(copy->task.tid, address, size, out) == size;
    memcpy(out, window->data + (address - window->address), size);
    return true;
}

void usp_thread_copy_add_frames(struct usp_thread_copy *copy, struct usp_walker *walker,
                                const struct usp_space *space, struct usp_runtime *runtime,
                                struct usp_stack *stack)
{
    const struct usp_stack_bytes *top = &copy->top;
    struct usp_snapshot snapshot = {
        .arch = copy->registers.arch,
        .space = space,
        .registers = copy->registers.values,
        .signature_mask = copy->registers.signature_mask,
        .memory = {.stack_address = top->address,
                   .stack = {top->data, top->size},
                   .read = read_elsewhere,
                   .context = copy},
    };
    usp_live_lend_code(&copy->task.tid, &snapshot);
    copy->window.size = 0;
    copy->has_strayed = false;
    usp_live_lend_process(copy->task, runtime);
    struct usp_moment moment = {.thread_pointer = snapshot.registers.thread_pointer};
    size_t first = stack->count;
    bool has_read = usp_runtime_walk(runtime, walker, &snapshot, &moment, stack);
    bool has_merged = usp_runtime_merge(runtime, &moment, first, stack);
    copy->has_strayed |= has_read || has_merged;
    copy->lacks_thread_pointer = has_merged && !moment.thread_pointer;
}

void usp_thread_copy_walk(struct usp_thread_copy *copy, struct usp_walker *walker,
                          const struct usp_space *space, struct usp_runtime *runtime,
                          struct usp_stack *stack)
{
    stack->count = 0;
    usp_thread_copy_add_frames(copy, walker, space, runtime, stack);
}

void usp_thread_copy_walk_waiting(struct usp_thread_copy *copy, struct usp_walker *walker,
                                  const struct usp_space *space, struct usp_runtime *runtime,
                                  struct usp_stack *stack)
{
    usp_thread_copy_walk(copy, walker, space, runtime, stack);
    if (!copy->lacks_thread_pointer)
        return;
    copy->registers.values.thread_pointer =
        usp_find_thread_pointer(copy->task.tid, copy->registers.arch, space);
    if (copy->registers.values.thread_pointer)
        usp_thread_copy_walk(copy, walker, space, runtime, stack);
}

bool usp_thread_copy_is_at_system_call(const struct usp_thread_copy *copy,
                                       const struct usp_space *space)
{
    static const unsigned distances[] = {0, 2, 4};
    const struct usp_registers *values = &copy->registers.values;
    struct usp_snapshot snapshot = {.arch = copy->registers.arch, .space = space};
    uint64_t pc = values->pc | (values->mode == USP_MODE_THUMB ? snapshot.arch->mode_bit : 0);
    for (size_t i = 0; i < USP_COUNT(distances); i++) {
        struct usp_instruction instruction = usp_snapshot_instruction(&snapshot, pc - distances[i]);
        if (instruction.flow == USP_FLOW_SYSTEM_CALL && instruction.length >= distances[i])
            return true;
    }
    return false;
}
