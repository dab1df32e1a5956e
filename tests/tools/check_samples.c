/*
 * usage: check_samples COMMAND...
 * Runs a build of tests/programs/marked_chain.c, of any ABI that the kernel has, samples it under
 * many register masks, and holds the public API to what the program wrote on its stack.
 * Ends with 0 if all is right, 1 if something is wrong, and 2 if it could not sample.
 */
#include "../programs/marked_chain.h"
#include "child_sampler.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    RANDOM_MASKS = 96,
    STACK_SIZE = 8192,
    MOST_START_UP_SAMPLES = 20000,
    DWARF_NUMBERS = 64
};

struct marked_sample {
    struct usp_perf_state state;
    struct mark mark;
    uint64_t sp; /* from where the mark lies in the copy, which starts at SP */
};

struct check {
    struct child_sampler *sampler;
    struct usp_unwinder *unwinder;
    struct marked_sample sample;
    unsigned with_sp;
    unsigned without_sp;
    unsigned complete;
    unsigned stopped;
};

#define EXPECT(check, condition)                                                                   \
    ((condition) ? (void)0                                                                         \
                 : errx(1, "line %d, mask %#" PRIx64 ": not %s", __LINE__, (check)->sampler->mask, \
                        #condition))

static void take_sample(struct check *check, uint64_t mask)
{
    const uint64_t magic = MARK_MAGIC;
    struct marked_sample *sample = &check->sample;
    child_sampler_sample(check->sampler, mask, STACK_SIZE);
    for (int i = 0; i < MOST_START_UP_SAMPLES && child_sampler_next(check->sampler, &sample->state);
         i++) {
        const uint8_t *stack = sample->state.stack;
        const uint8_t *found = memmem(stack, sample->state.stack_size, &magic, sizeof magic);
        if (found && (size_t)(found - stack) + sizeof sample->mark <= sample->state.stack_size) {
            memcpy(&sample->mark, found, sizeof sample->mark);
            sample->sp = sample->mark.own_address - (uint64_t)(found - stack);
            return;
        }
    }
    errx(2, "the command left no mark on its stack");
}

static bool is_in_spin(const struct mark *mark, uint64_t address)
{
    return address - mark->spin_address < MARK_LONGEST_SPIN;
}

static void check_indexes(struct check *check)
{
    const struct marked_sample *sample = &check->sample;
    const struct usp_perf_state *state = &sample->state;
    EXPECT(check, state->abi == (sample->mark.word_size == 4 ? USP_ABI_32 : USP_ABI_64));
    int sp = usp_machine_sp_index(state->machine, state->abi, state->register_mask);
    int pc = usp_machine_pc_index(state->machine, state->abi, state->register_mask);
    int sp_bit = must_succeed(usp_machine_sp_index(state->machine, state->abi, 0), "SP's bit");
    int pc_bit = must_succeed(usp_machine_pc_index(state->machine, state->abi, 0), "PC's bit");
    /* An arm task has each at arm's own number too. */
    bool is_arm = usp_machine_of_task(state->machine, state->abi) == USP_MACHINE_ARM;
    if (state->register_mask >> sp_bit & 1 || (is_arm && state->register_mask >> 13 & 1))
        EXPECT(check, sp >= 0 && state->registers[sp] == sample->sp);
    else
        EXPECT(check, sp == USP_ERROR_NOT_IN_MASK);
    if (state->register_mask >> pc_bit & 1 || (is_arm && state->register_mask >> 15 & 1))
        EXPECT(check, pc >= 0 && is_in_spin(&sample->mark, state->registers[pc]));
    else
        EXPECT(check, pc == USP_ERROR_NOT_IN_MASK);
    check->with_sp += sp >= 0;
    check->without_sp += sp < 0;
}

/* With too few registers a walk may stop early, but it may never be wrong. */
static void check_frames(struct check *check, const struct usp_unwind_result *result)
{
    const struct usp_perf_state *state = &check->sample.state;
    const struct mark *mark = &check->sample.mark;
    EXPECT(check, result->machine == usp_machine_of_task(state->machine, state->abi));
    EXPECT(check, result->frame_count > 0 && is_in_spin(mark, result->addresses[0]));
    EXPECT(check, result->methods[0] == USP_METHOD_REGISTERS && !result->is_return_address[0]);
    for (size_t i = 1; i < result->frame_count && i <= mark->call_count; i++) {
        EXPECT(check, result->addresses[i] == mark->return_addresses[mark->call_count - i]);
        EXPECT(check, result->is_return_address[i]);
    }
    uint64_t minimal = usp_machine_minimal_mask(state->machine, state->abi);
    if (result->stop == USP_STOP_ROOT)
        EXPECT(check, result->frame_count > mark->call_count);
    else if ((state->register_mask & minimal) == minimal ||
             result->stop != USP_STOP_REGISTER_MISSING)
        errx(1, "mask %#" PRIx64 ": the walk ended with %s after %zu frames", state->register_mask,
             usp_stop_name(result->stop), result->frame_count);
    check->complete += result->stop == USP_STOP_ROOT;
    check->stopped += result->stop != USP_STOP_ROOT;
}

static size_t read_copy(void *context, uint64_t address, size_t size, void *out)
{
    const struct marked_sample *sample = context;
    uint64_t offset = address - sample->sp;
    if (offset > sample->state.stack_size || size > sample->state.stack_size - offset)
        return 0;
    memcpy(out, (const uint8_t *)sample->state.stack + offset, size);
    return size;
}

/* The same sample again, by way of each register's index. */
static void check_dwarf_walk(struct check *check, uint64_t pc)
{
    const struct usp_perf_state *perf = &check->sample.state;
    uint64_t registers[DWARF_NUMBERS] = {0};
    struct usp_dwarf_state state = {.struct_size = sizeof state,
                                    .machine = perf->machine,
                                    .abi = perf->abi,
                                    .pc = pc,
                                    .registers = registers,
                                    .register_count = DWARF_NUMBERS,
                                    .known_registers = UINT64_C(1) << (DWARF_NUMBERS - 1),
                                    .read_memory = read_copy,
                                    .context = &check->sample};
    for (unsigned number = 0; number < DWARF_NUMBERS; number++) {
        int index =
            usp_machine_register_index(perf->machine, perf->abi, perf->register_mask, number);
        if (index >= 0) {
            registers[number] = perf->registers[index];
            state.known_registers |= UINT64_C(1) << number;
        }
    }
    int sp = must_succeed(usp_machine_sp_dwarf_number(perf->machine, perf->abi), "SP's number");
    EXPECT(check, !(state.known_registers >> sp & 1) || registers[sp] == check->sample.sp);
    struct usp_unwind_result result = {.struct_size = sizeof result};
    must_succeed(usp_unwind_dwarf(check->unwinder, check->sampler->space, &state, &result),
                 "usp_unwind_dwarf");
    check_frames(check, &result);
}

static void check_mask(struct check *check, uint64_t mask)
{
    take_sample(check, mask);
    check_indexes(check);
    const struct usp_perf_state *state = &check->sample.state;
    struct usp_unwind_result result = {.struct_size = sizeof result};
    int status = usp_unwind_perf(check->unwinder, check->sampler->space, state, &result);
    bool has_pc = usp_machine_pc_index(state->machine, state->abi, mask) >= 0;
    EXPECT(check, status == (has_pc ? USP_OK : USP_ERROR_NOT_IN_MASK));
    if (has_pc) {
        check_frames(check, &result);
        check_dwarf_walk(check, result.addresses[0]);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: check_samples COMMAND...");
    struct check check = {.sampler = child_sampler_create(argv + 1)};
    int machine = check.sampler->machine;
    uint64_t possible = child_sampler_possible_mask(check.sampler);
    must_succeed(usp_unwinder_create(&check.unwinder), "usp_unwinder_create");

    check_mask(&check, usp_machine_preferred_mask(machine));
    EXPECT(&check, check.complete && !check.stopped);
    int abi = check.sample.state.abi;
    uint64_t minimal = usp_machine_minimal_mask(machine, abi);
    check_mask(&check, minimal);
    check_mask(&check, possible);
    uint64_t seed = 4;
    for (int i = 0; i < RANDOM_MASKS; i++) {
        seed = seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        uint64_t mask = (seed >> 16 & possible) | (i % 3 ? 0 : minimal);
        check_mask(&check, mask ? mask : possible);
    }
    printf("%s under %s: %u masks with SP, %u without; %u walks complete, %u short of a register\n",
           usp_machine_name(usp_machine_of_task(machine, abi)), usp_machine_name(machine),
           check.with_sp, check.without_sp, check.complete, check.stopped);
    EXPECT(&check, check.without_sp && check.stopped);
    usp_unwinder_destroy(check.unwinder);
    child_sampler_destroy(check.sampler);
    return 0;
}
