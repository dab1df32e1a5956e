/*
 * The flow analysis has to guess how a switch's cases and landing pads are reached, and whether a
 * call returns. With a frame pointer, a wrong guess of SP goes unnoticed. So SP is believed only
 * in a function that has it under control wherever such a guess is made.
 */
#include "cfi/code/frame_size.h"

#include "base/cursor.h"
#include "cfi/code/flow.h"
#include "cfi/code/references.h"

enum {
    LARGEST_FUNCTION = 1 << 20
};

struct survey {
    struct usp_unwind_info *info;
    const struct usp_object *object;
    unsigned number;
    struct usp_region region;
    struct usp_frame_state state; /* at the address that was asked for; zeroed if it has none */
    struct usp_range cold_part;   /* a function has at most one */
    bool is_irregular;            /* SP may be anywhere */
    bool ever_loses_sp;           /* if only in a loop that probes the frame's pages */
    bool calls_from_dynamic_sp;
    unsigned dynamic_count; /* of the instructions that move SP by an unknown amount */
    uint8_t alignment_bits; /* of the last of those */
    struct usp_value unaligned_sp;
};

/* A cold part that jumps back may have taken room from the stack. */
static bool may_grow_frame(struct survey *survey, uint64_t address)
{
    const struct usp_arch *arch = survey->object->arch;
    struct usp_function part;
    uint64_t mode_bit = address & arch->mode_bit;
    if (usp_range_holds(survey->cold_part, address))
        return false;
    if (survey->cold_part.end || !usp_unwind_info_find(survey->info, address - mode_bit, &part) ||
        part.addresses.end - part.addresses.start > LARGEST_FUNCTION)
        return true;
    survey->cold_part = part.addresses;
    struct usp_instruction next;
    for (uint64_t at = part.addresses.start; at < part.addresses.end; at += next.length) {
        arch->decode(usp_object_code_at(survey->object, at), at | mode_bit, &next);
        const struct usp_operation *move = &next.operations[0];
        if (usp_instruction_switches_stack(arch, &next) ||
            (move->kind == USP_OP_SET && move->value == arch->sp && move->base == arch->sp &&
             move->offset < 0))
            return true;
    }
    return false;
}

/* Whether the code after a call is also reached in the same frame with another SP. */
static bool joins_other_sp(struct survey *survey, uint64_t next,
                           const struct usp_frame_state *state)
{
    struct usp_region *region = &survey->region;
    if (!usp_region_holds(region, next) || !region->site_numbers[next])
        return false;
    const struct usp_frame_state *other = &region->states[usp_region_site(region, next)->state];
    unsigned sp = region->arch->sp;
    return usp_values_equal(other->registers[survey->number], state->registers[survey->number]) &&
           !usp_values_equal(other->registers[sp], state->registers[sp]);
}

static void examine(struct survey *survey, uint64_t offset, const struct usp_site *site)
{
    struct usp_region *region = &survey->region;
    const struct usp_arch *arch = region->arch;
    const struct usp_instruction *instruction = &site->instruction;
    struct usp_frame_state state = region->states[site->state];
    struct usp_value sp = state.registers[arch->sp];
    usp_frame_state_apply(arch, instruction, &state);
    survey->ever_loses_sp |= !sp.base;
    if (usp_instruction_switches_stack(arch, instruction) &&
        state.registers[arch->sp].base != USP_VALUE_CFA) {
        survey->dynamic_count++;
        survey->alignment_bits = instruction->alignment_bits;
        survey->unaligned_sp = sp;
    }
    bool is_call = instruction->flow == USP_FLOW_CALL;
    bool jumps_out = (instruction->flow == USP_FLOW_JUMP || instruction->flow == USP_FLOW_BRANCH) &&
                     !usp_region_holds(region, usp_region_target(region, instruction));
    if (!is_call && !jumps_out)
        return;
    survey->calls_from_dynamic_sp |= sp.base != USP_VALUE_CFA;
    if (is_call)
        survey->is_irregular |= joins_other_sp(survey, offset + instruction->length, &state);
    else if (instruction->target && !usp_frame_state_is_bare(arch, &state))
        survey->is_irregular = survey->is_irregular || may_grow_frame(survey, instruction->target);
}

static void survey_function(struct survey *survey, struct usp_range function, uint64_t address)
{
    struct usp_region *region = &survey->region;
    const struct usp_arch *arch = survey->object->arch;
    usp_region_init(region, arch, function.start,
                    usp_object_fetch(survey->object,
                                     usp_slice(usp_object_bytes_at(survey->object, function.start),
                                               0, function.end - function.start)));
    if (usp_region_holds(region, 0))
        region->marks[usp_region_with_mode(region, 0)] |= USP_MARK_ENTRY;
    usp_flow_solve(region, UINT64_MAX);
    for (uint64_t offset = 0; usp_region_holds(region, offset); offset++) {
        struct usp_site site = region->sites[region->site_numbers[offset]];
        if (!site.state)
            continue;
        if (address - function.start - usp_without_mode(arch, offset) < site.instruction.length)
            survey->state = region->states[site.state];
        examine(survey, offset, &site);
    }
    usp_region_deinit(region);
}

static struct usp_range distances_of(const struct survey *survey)
{
    struct usp_value sp = survey->state.registers[survey->object->arch->sp];
    struct usp_value base = survey->state.registers[survey->number];
    bool is_fixed = sp.base == USP_VALUE_CFA && !survey->calls_from_dynamic_sp;
    bool is_realigned = sp.base == USP_VALUE_DYNAMIC && !survey->ever_loses_sp &&
                        survey->dynamic_count == 1 && survey->alignment_bits &&
                        survey->unaligned_sp.base == USP_VALUE_CFA;
    int64_t distance = (int64_t)base.offset - sp.offset;
    uint64_t count = 1;
    if (survey->is_irregular || !(is_fixed || is_realigned))
        return (struct usp_range){0};
    if (base.base != sp.base) {
        if (base.base != USP_VALUE_CFA)
            return (struct usp_range){0};
        distance -= survey->unaligned_sp.offset;
        count = USP_BIT(survey->alignment_bits);
    }
    return distance < 0 ? (struct usp_range){0}
                        : (struct usp_range){(uint64_t)distance, (uint64_t)distance + count};
}

/* False in a cold part. An EXIDX entry may cover several functions, which the code tells apart. */
static bool find_function(struct usp_unwind_info *info, const struct usp_arch *arch,
                          uint64_t address, struct usp_function *function)
{
    struct usp_row first;
    return usp_unwind_info_find(info, address, function) &&
           (arch != &usp_arch_arm || usp_unwind_info_derive(info, address, function)) &&
           function->addresses.end - function->addresses.start <= LARGEST_FUNCTION &&
           usp_unwind_info_row_at(info, function, function->addresses.start, &first) &&
           usp_cfa_is_from(&first.rules.cfa, arch->sp) &&
           first.rules.cfa.offset == usp_pushed_by_call(arch);
}

struct usp_frame_size usp_frame_size_at(struct usp_unwind_info *info,
                                        const struct usp_object *object, uint64_t address,
                                        unsigned number)
{
    struct usp_frame_size size = {0};
    struct usp_function function;
    if (!find_function(info, object->arch, address, &function))
        return size;
    struct survey survey = {.info = info, .object = object, .number = number};
    survey_function(&survey, function.addresses, address);
    size.distances = distances_of(&survey);
    if (!size.distances.end && usp_is_only_called(object, function.addresses.start))
        size.only_entry = function.addresses.start;
    return size;
}
