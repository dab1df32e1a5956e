#include "api/address_space.h"
#include "api/enums.h"
#include "api/machine.h"
#include "api/residence.h"
#include "api/sized.h"
#include "api/status.h"
#include "arch/arm.h"
#include "walk/precise.h"

#define FIRST_RESULT_SIZE USP_FIRST_SIZE(struct usp_unwind_result, machine)

struct usp_unwinder {
    struct usp_walker *walker;
    uint8_t method_by_via[USP_VIA_COUNT];
    struct usp_stack stack;
    struct usp_hardware_cache hardware; /* its pages stay untouched without precise events */
    uint64_t addresses[USP_MAX_FRAMES];
    uint8_t is_return_address[USP_MAX_FRAMES];
    uint8_t methods[USP_MAX_FRAMES];
};

int usp_unwinder_create(struct usp_unwinder **unwinder)
{
    if (!unwinder)
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_unwinder *made = USP_TRY_NEW(struct usp_unwinder);
    if (!made || !(made->walker = usp_walker_create())) {
        free(made);
        return USP_ERROR_NO_MEMORY;
    }
    *unwinder = made;
    for (unsigned via = 0; via < USP_VIA_COUNT; via++)
        (*unwinder)->method_by_via[via] = (uint8_t)usp_method_of(via);
    return USP_OK;
}

void usp_unwinder_destroy(struct usp_unwinder *unwinder)
{
    if (unwinder)
        usp_walker_destroy(unwinder->walker);
    free(unwinder);
}

static struct usp_module *module_of(const struct usp_space *space, const struct usp_frame *frame)
{
    const struct usp_mapping *mapping = usp_space_find(space, usp_frame_instruction(frame));
    return mapping ? mapping->module : NULL;
}

/* Another machine's rules number other registers, so nothing that they led to is true. */
static void cut_at_foreign_module(const struct usp_snapshot *snapshot, struct usp_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct usp_module *module = module_of(snapshot->space, &stack->frames[i]);
        if (module && module->object && module->object->arch != snapshot->arch) {
            stack->count = i + 1;
            stack->end = USP_END_UNSUPPORTED_ARCHITECTURE;
        }
    }
}

/*
 * A walk that could not fetch a file's bytes may have gone astray. It is repeated with a stand-in
 * for each file that has changed, and so ends at the first of them.
 */
static int walk_after_failure(struct usp_unwinder *unwinder, struct usp_snapshot snapshot,
                              struct usp_precise_event event)
{
    enum {
        MOST_TRIES = 8 /* each may find one more such file */
    };
    static struct usp_module stand_in = {.identity.path = "", .tried = true, .problem = ""};
    const struct usp_space *whole = snapshot.space;
    usp_walker_forget(unwinder->walker);
    if (event.address)
        memset(event.cache, 0, sizeof *event.cache);
    for (unsigned i = 0; i < MOST_TRIES && usp_has_failed() && !usp_memory_ran_out(); i++) {
        USP_CLEANUP(usp_space_deinit) struct usp_space sound = {0};
        usp_forget_failed_fetch();
        if (!usp_space_copy(whole, &sound))
            break;
        USP_EACH (mapping, sound.mappings)
            if (usp_residence_is_lost(mapping->module))
                mapping->module = &stand_in;
        /* The copy has a stamp of its own, so what this walk learns is never used again. */
        snapshot.space = &sound;
        unwinder->stack.count = 0;
        usp_walk_precise(unwinder->walker, &snapshot, event, &unwinder->stack);
    }
    return usp_status_unless_failed(USP_OK);
}

/* `snapshot` comes with its architecture, registers and memory. */
static int walk(struct usp_unwinder *unwinder, const struct usp_shared_space *shared,
                uint64_t flags, uint64_t sample_ip, struct usp_snapshot *snapshot,
                struct usp_unwind_result *result)
{
    struct usp_stack *stack = &unwinder->stack;
    snapshot->space = &shared->space;
    snapshot->in_system_call = (flags & USP_UNWIND_IN_KERNEL) &&
                               snapshot->arch->may_be_in_system_call(&snapshot->registers);
    stack->count = 0;
    bool is_precise = (flags & USP_UNWIND_EXACT_IP) && !(flags & USP_UNWIND_IN_KERNEL);
    struct usp_precise_event event = {is_precise ? sample_ip ?: snapshot->registers.pc : 0,
                                      flags & USP_UNWIND_LATE_REGISTERS, &unwinder->hardware};
    USP_TRACK_FAILURES;
    usp_walk_precise(unwinder->walker, snapshot, event, stack);
    int status =
        USP_UNLIKELY(usp_has_failed()) ? walk_after_failure(unwinder, *snapshot, event) : USP_OK;
    if (status)
        return status;
    if (shared->is_mixed || shared->arch != snapshot->arch)
        cut_at_foreign_module(snapshot, stack);

    size_t count = stack->count;
    for (size_t i = 0; i < count; i++) {
        struct usp_frame frame = stack->frames[i];
        unwinder->addresses[i] = frame.address - frame.mode_bit;
        unwinder->is_return_address[i] = frame.is_return_address;
        unwinder->methods[i] = unwinder->method_by_via[frame.via];
    }
    struct usp_unwind_result own = {
        .frame_count = count,
        .addresses = unwinder->addresses,
        .is_return_address = unwinder->is_return_address,
        .methods = unwinder->methods,
        .stop = usp_stop_of(stack->end),
        .machine = snapshot->arch->elf_machine,
    };
    if (!usp_end_reaches_root(stack->end))
        own.stopped_in = module_of(snapshot->space, &stack->frames[count - 1]);
    usp_sized_write(&own, sizeof own, result);
    return USP_OK;
}

/* A caller's callback, in the two forms that the walker wants. */
struct reader {
    usp_read_callback *read;
    void *context;
};

static size_t read_some(void *context, uint64_t address, size_t size, void *out)
{
    const struct reader *reader = context;
    size_t count = reader->read(reader->context, address, size, out);
    return count <= size ? count : 0; /* a system call's -1, passed on */
}

static bool read_all(void *context, uint64_t address, size_t size, void *out)
{
    return read_some(context, address, size, out) == size;
}

static int read_perf_state(const struct usp_perf_state *given, struct usp_perf_state *state)
{
    size_t first_size = USP_FIRST_SIZE(struct usp_perf_state, context);
    int status = usp_sized_read(given, first_size, state, sizeof *state);
    if (status)
        return status;
    if (state->flags &
        ~(uint64_t)(USP_UNWIND_IN_KERNEL | USP_UNWIND_EXACT_IP | USP_UNWIND_LATE_REGISTERS))
        return USP_ERROR_TOO_NEW;
    if (state->abi == USP_ABI_NONE)
        return usp_arch_of_machine(state->machine) ? USP_OK : USP_ERROR_UNSUPPORTED;
    if (!usp_arch_of_abi(state->machine, state->abi))
        return USP_ERROR_UNSUPPORTED;
    size_t bit_count = (size_t)__builtin_popcountll(usp_mask_or_all(state->register_mask));
    bool count_fits = state->register_mask ? state->register_count == bit_count
                                           : state->register_count <= bit_count;
    bool has_stack = state->stack || !state->stack_size;
    return count_fits && state->registers && has_stack ? USP_OK : USP_ERROR_ARGUMENT;
}

int usp_unwind_perf(struct usp_unwinder *unwinder, const struct usp_address_space *space,
                    const struct usp_perf_state *state, struct usp_unwind_result *result)
{
    struct usp_perf_state own;
    bool is_sound = unwinder && space && usp_sized_is_sound(result, FIRST_RESULT_SIZE);
    int status = is_sound ? read_perf_state(state, &own) : USP_ERROR_ARGUMENT;
    if (status)
        return status;
    if (own.abi == USP_ABI_NONE) {
        struct usp_unwind_result none = {.stop = usp_stop_of(USP_END_NO_USER_STACK)};
        usp_sized_write(&none, sizeof none, result);
        return USP_OK;
    }
    struct reader reader = {own.read_code, own.context};
    struct usp_snapshot snapshot = {.signature_mask = own.signature_mask,
                                    .read_code = reader.read ? read_some : NULL,
                                    .code_context = &reader};
    struct usp_bytes values = {(const uint8_t *)own.registers,
                               own.register_count * sizeof *own.registers};
    snapshot.arch =
        usp_registers_from_perf(usp_arch_of_machine(own.machine), own.abi == USP_ABI_32,
                                usp_mask_or_all(own.register_mask), values, &snapshot.registers);
    if (!snapshot.arch)
        return USP_ERROR_NOT_IN_MASK;
    snapshot.memory.stack_address = snapshot.registers.value[snapshot.arch->sp];
    snapshot.memory.stack = (struct usp_bytes){own.stack, own.stack_size};
    return walk(unwinder, space->shared, own.flags, own.sample_ip, &snapshot, result);
}

static int read_dwarf_state(const struct usp_dwarf_state *given, struct usp_dwarf_state *state)
{
    size_t first_size = USP_FIRST_SIZE(struct usp_dwarf_state, cpsr);
    int status = usp_sized_read(given, first_size, state, sizeof *state);
    if (status)
        return status;
    if (state->flags & ~(uint64_t)USP_UNWIND_IN_KERNEL)
        return USP_ERROR_TOO_NEW;
    if (!usp_arch_of_abi(state->machine, state->abi))
        return USP_ERROR_UNSUPPORTED;
    bool has_memory = state->stack_size ? state->stack != NULL : state->read_memory != NULL;
    return state->registers && has_memory ? USP_OK : USP_ERROR_ARGUMENT;
}

static void take_dwarf_registers(const struct usp_arch *arch, const struct usp_dwarf_state *state,
                                 struct usp_registers *registers)
{
    uint64_t word = UINT64_MAX >> (64 - 8 * arch->word_size);
    USP_EACH_BIT (number, usp_mask_or_all(state->known_registers)) {
        if (number >= state->register_count)
            break;
        if (number < arch->register_count)
            usp_register_set(registers, number, state->registers[number] & word);
        else if (number == USP_VECTOR_GRANULES && arch->has_scalable_vectors)
            registers->vector_granules = (uint8_t)state->registers[number];
    }
    registers->pc = usp_without_mode(arch, state->pc & word);
    usp_register_set(registers, arch->pc, registers->pc);
    if (arch->mode_bit && state->cpsr)
        registers->mode = state->cpsr & USP_ARM_CPSR_THUMB ? USP_MODE_THUMB : USP_MODE_ARM;
}

int usp_unwind_dwarf(struct usp_unwinder *unwinder, const struct usp_address_space *space,
                     const struct usp_dwarf_state *state, struct usp_unwind_result *result)
{
    struct usp_dwarf_state own;
    bool is_sound = unwinder && space && usp_sized_is_sound(result, FIRST_RESULT_SIZE);
    int status = is_sound ? read_dwarf_state(state, &own) : USP_ERROR_ARGUMENT;
    if (status)
        return status;
    struct reader reader = {own.read_memory, own.context};
    struct usp_snapshot snapshot = {
        .arch = usp_arch_of_abi(own.machine, own.abi),
        .memory = {.stack_address = own.stack_address,
                   .stack = {own.stack, own.stack_size},
                   .read = reader.read ? read_all : NULL,
                   .context = &reader},
        .signature_mask = own.signature_mask,
        .read_code = reader.read ? read_some : NULL,
        .code_context = &reader,
    };
    take_dwarf_registers(snapshot.arch, &own, &snapshot.registers);
    return walk(unwinder, space->shared, own.flags, 0, &snapshot, result);
}
