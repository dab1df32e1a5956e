#include "walk/context_switch.h"

#include "walk/dry_run.h"

enum {
    MOST_STEPS = 192,
    MOST_WAYS = 3,
    LONGEST_SAVE = 64, /* in instructions */
    /* The tokens that stand for registers at a function's entry lie this many bits apart. */
    TOKEN_BITS = 24,
    FIRST_TOKEN = 0x50,
};

/* In rising order of preference. A switch's way to an error return is not the way that it takes. */
enum outcome {
    NOWHERE,
    RETURNED,
    LOST_IN_SWITCH,
    SWITCHED,
};

struct arrival {
    enum outcome outcome;
    bool is_indirect; /* it passed through code that the other context had named */
    struct usp_registers registers;
};

/* None is near a constant. */
static uint64_t token_of(unsigned number)
{
    return (uint64_t)(2 * (FIRST_TOKEN + number) + 1) << (TOKEN_BITS - 1);
}

/* Turns an address that was computed from a token into the address in this snapshot. */
static bool resolve(const struct usp_arch *arch, const struct usp_dry_run *replay,
                    const struct usp_registers *registers, uint64_t *address)
{
    USP_EACH_BIT (number, replay->registers.known & registers->known) {
        uint64_t value = replay->registers.value[number];
        if (number != arch->pc && value >> TOKEN_BITS == *address >> TOKEN_BITS) {
            *address += registers->value[number] - value;
            return true;
        }
    }
    return false;
}

/*
 * aarch64's swapcontext stores the link register in a context, and then overwrites it. Replaying
 * the function from its entry shows where each of the caller's registers has gone.
 */
static enum outcome find_saved_caller(const struct usp_slow_path *path, uint64_t pc,
                                      struct usp_registers *caller)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    struct usp_dry_run replay = {.registers.pc = usp_function_around(snapshot->space, pc).start |
                                                 (pc & arch->mode_bit)};
    for (unsigned number = 0; number < arch->register_count; number++)
        usp_register_set(&replay.registers, number, token_of(number));
    for (unsigned i = 0; replay.registers.pc != pc; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, replay.registers.pc);
        if (i == LONGEST_SAVE || !usp_dry_run_step(arch, &(struct usp_memory){0}, &next, &replay))
            return NOWHERE;
    }
    uint64_t unchanged = 0;
    USP_EACH_BIT (number, replay.registers.known)
        unchanged |= replay.registers.value[number] == token_of(number) ? USP_BIT(number) : 0;
    if (!(unchanged & USP_BIT(arch->sp)) || (unchanged & USP_BIT(arch->ra)))
        return NOWHERE;
    *caller = path->state.registers;
    caller->known &= unchanged;
    enum outcome outcome = NOWHERE;
    for (const struct usp_dry_store *store = replay.stores;
         store < replay.stores + replay.store_count; store++) {
        unsigned number = (unsigned)(store->value >> TOKEN_BITS) - FIRST_TOKEN;
        uint64_t address = store->address;
        uint64_t value;
        if (!store->is_known || number >= arch->register_count || store->value != token_of(number))
            continue;
        outcome = number == arch->ra ? LOST_IN_SWITCH : outcome;
        if (!usp_register_known(caller, number) &&
            resolve(arch, &replay, &path->state.registers, &address) &&
            usp_memory_read(&snapshot->memory, address, arch->word_size, &value))
            usp_register_set(caller, number, value);
    }
    caller->pc = caller->value[arch->ra];
    return usp_register_known(caller, arch->ra) ? RETURNED : outcome;
}

/* After an indirect jump or a return: whether the run now stands in a caller. */
static bool has_arrived(const struct usp_slow_path *path, uint64_t from, struct usp_dry_run *run,
                        struct arrival *arrival)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    uint64_t pc = run->registers.pc &= path->state.address_mask;
    uint64_t code = usp_without_mode(snapshot->arch, pc);
    struct usp_range function = usp_function_around(snapshot->space, code);
    /* A new context's first function is entered as by a tail call. */
    if (function.start == code && usp_is_recorded(path->cache, snapshot->space, code)) {
        arrival->is_indirect = true;
        return usp_dry_run_return(snapshot->arch, &snapshot->memory, run);
    }
    if (!usp_range_holds(function, from) &&
        usp_rule_cache_landing(path->cache, snapshot, pc, false) == USP_LANDING_AFTER_CALL)
        return true;
    arrival->is_indirect = true;
    return false;
}

/* The ways that have yet to be followed. */
struct ways {
    struct usp_dry_run runs[MOST_WAYS];
    size_t count;
    unsigned steps;
};

/* Follows the last of the ways, and adds those that branch off it. */
static struct arrival follow_one(const struct usp_slow_path *path, struct ways *ways)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    struct usp_dry_run run = ways->runs[--ways->count];
    struct arrival arrival = {0};
    while (++ways->steps < MOST_STEPS) {
        uint64_t pc = run.registers.pc;
        struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
        /* Errors and old hardware are dealt with in line, so a forward branch is taken first. */
        if (next.flow == USP_FLOW_BRANCH && next.target > pc && ways->count < MOST_WAYS) {
            run.registers.pc = pc + next.length;
            ways->runs[ways->count++] = run;
            run.registers.pc = next.target;
            continue;
        }
        bool leaves = !next.target && (next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_RETURN);
        if (!usp_dry_run_step(arch, &snapshot->memory, &next, &run)) {
            arrival.outcome = leaves && run.has_switched ? LOST_IN_SWITCH : NOWHERE;
            break;
        }
        if (leaves && has_arrived(path, pc, &run, &arrival)) {
            arrival.outcome = !usp_register_known(&run.registers, arch->sp) ? LOST_IN_SWITCH
                              : run.has_switched                            ? SWITCHED
                                                                            : RETURNED;
            break;
        }
    }
    arrival.registers = run.registers;
    return arrival;
}

static struct arrival follow_all(const struct usp_slow_path *path, const struct usp_dry_run *start)
{
    struct ways ways = {.runs = {*start}, .count = 1};
    struct arrival best = {0};
    while (ways.count && best.outcome < LOST_IN_SWITCH) {
        struct arrival arrival = follow_one(path, &ways);
        if (arrival.outcome > best.outcome)
            best = arrival;
    }
    return best;
}

enum usp_end usp_leave_context_switch(struct usp_slow_path *path, enum usp_end otherwise)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_frame *frame = usp_slow_path_frame(path);
    const struct usp_mapping *mapping =
        usp_space_find(snapshot->space, usp_frame_instruction(frame));
    if (!mapping || !mapping->module->object || mapping->module->object->arch != arch)
        return otherwise;
    struct usp_dry_run run = {.registers = path->state.registers};
    run.registers.pc = usp_frame_code(snapshot, frame, &run.registers);
    if (frame->is_return_address)
        run.registers.known &= ~usp_volatile_registers(arch);
    struct arrival arrival = {0};
    if (usp_has_link_register(arch))
        arrival.outcome = find_saved_caller(path, run.registers.pc, &arrival.registers);
    if (!arrival.outcome)
        arrival = follow_all(path, &run);
    if (!arrival.outcome)
        return otherwise;
    if (arrival.outcome == LOST_IN_SWITCH)
        return USP_END_MID_SWITCH;
    bool is_other_context = arrival.outcome == SWITCHED || arrival.is_indirect;
    enum usp_end end = usp_slow_path_arrive(
        path, &arrival.registers, is_other_context ? USP_VIA_STACK_SWITCH : USP_VIA_CODE_ANALYSIS);
    return usp_end_is_final(end) ? end : otherwise;
}
