#include "cfi/code/region.h"

#include "base/cursor.h"
#include "base/map.h"

uint64_t usp_region_with_mode(const struct usp_region *region, uint64_t offset)
{
    const struct usp_arch *arch = region->arch;
    uint64_t even = usp_without_mode(arch, offset);
    if (!arch->mode_bit || !usp_region_holds(region, even + 1))
        return offset;
    if (region->site_numbers[even] || region->site_numbers[even + 1])
        return even + !region->site_numbers[even];
    return even + arch->guess_mode(region->code, even, region->address + even);
}

void usp_region_mark(struct usp_region *region, uint64_t offset, size_t size, unsigned marks)
{
    uint64_t start = usp_without_mode(region->arch, offset);
    for (uint64_t at = start; at < start + size && usp_region_holds(region, at); at++)
        region->marks[at] |= marks;
}

/* Reads straight through, to learn what is called, what is jumped to, and what is data. */
static void mark_targets(struct usp_region *region)
{
    bool follows_on = false;
    unsigned case_count = 0;
    for (uint64_t offset = 0; usp_region_holds(region, offset);) {
        if (region->marks[offset] & USP_MARK_DATA) {
            follows_on = false;
            offset++;
            continue;
        }
        offset = follows_on ? offset : usp_region_with_mode(region, offset);
        struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        uint64_t target = usp_region_target(region, instruction);
        if (instruction->case_size && !instruction->data_size)
            instruction->data_size = (uint16_t)(case_count * instruction->case_size);
        if (instruction->case_count ||
            (instruction->flow != USP_FLOW_NEXT && instruction->flow != USP_FLOW_BRANCH))
            case_count = instruction->case_count;
        if (usp_region_holds(region, target) && instruction->flow != USP_FLOW_NEXT)
            region->marks[target] |=
                instruction->flow == USP_FLOW_CALL ? USP_MARK_ENTRY : USP_MARK_JUMPED_TO;
        usp_region_mark(region, offset + instruction->data_distance,
                        instruction->data_size + instruction->data_size % 2,
                        USP_MARK_DATA | USP_MARK_COVERED);
        follows_on = usp_instruction_goes_on(instruction) && !instruction->is_padding;
        offset += instruction->length;
    }
    /* Data that reads as a call points anywhere; a real one points to an instruction's start. */
    for (uint64_t offset = 0; usp_region_holds(region, offset); offset++)
        if (!region->site_numbers[offset])
            region->marks[offset] &= USP_MARK_DATA | USP_MARK_COVERED;
}

/* What the first return from here on pops, before the next function starts. */
static uint16_t released_by(struct usp_region *region, uint64_t entry)
{
    enum {
        MOST_INSTRUCTIONS = 512
    };
    uint64_t offset = entry;
    for (unsigned i = 0; i < MOST_INSTRUCTIONS && usp_region_holds(region, offset); i++) {
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        if (offset != entry && (region->marks[offset] & USP_MARK_ENTRY))
            break;
        if (instruction->flow == USP_FLOW_RETURN)
            return instruction->released;
        offset += instruction->length;
    }
    return 0;
}

/* On i386 a function that returns a struct pops the pointer to it, and stdcall pops everything. */
static void add_callees_pops(struct usp_region *region)
{
    struct usp_map released_by_entry = {0};
    unsigned sp = region->arch->sp;
    for (size_t i = 1; i < arrlenu(region->sites); i++) {
        const struct usp_instruction *call = &region->sites[i].instruction;
        uint64_t entry = usp_region_target(region, call);
        if (call->flow != USP_FLOW_CALL || !usp_region_holds(region, entry))
            continue;
        const uint64_t *known = usp_map_find(&released_by_entry, entry);
        uint16_t released = known ? (uint16_t)*known : released_by(region, entry);
        if (!known && !usp_map_put(&released_by_entry, entry, released))
            region->code.size = 0;
        if (released) /* not through `call`, as decoding may have moved the sites */
            usp_instruction_add(&region->sites[i].instruction, USP_OP_SET, sp, sp, released);
    }
    usp_map_deinit(&released_by_entry);
}

void usp_region_init(struct usp_region *region, const struct usp_arch *arch, uint64_t address,
                     struct usp_bytes code)
{
    *region = (struct usp_region){.arch = arch, .address = address, .code = code};
    region->marks = usp_try_zalloc(code.size, sizeof *region->marks);
    region->site_numbers = usp_try_zalloc(code.size, sizeof *region->site_numbers);
    if (!region->marks || !region->site_numbers ||
        !USP_TRY_PUT(region->sites, (struct usp_site){0}) ||
        !USP_TRY_PUT(region->states, (struct usp_frame_state){0})) {
        region->code.size = 0;
        return;
    }
    struct usp_frame_state entry = usp_frame_state_at_entry(arch);
    region->entry_state = usp_region_state(region, &entry);
    mark_targets(region);
    if (arch == &usp_arch_i386)
        add_callees_pops(region);
}

void usp_region_deinit(struct usp_region *region)
{
    free(region->marks);
    free(region->site_numbers);
    arrfree(region->sites);
    arrfree(region->states);
    arrfree(region->paths);
    usp_intern_deinit(&region->state_set);
}

struct usp_site *usp_region_site(struct usp_region *region, uint64_t offset)
{
    if (!region->site_numbers[offset]) {
        struct usp_site site = {0};
        uint64_t start = usp_without_mode(region->arch, offset);
        usp_decode_for_flow(region->arch, usp_bytes_from(region->code, start),
                            region->address + offset, &site.instruction);
        if (!USP_TRY_PUT(region->sites, site)) {
            region->code.size = 0;
            region->spare_site = site;
            return &region->spare_site;
        }
        region->site_numbers[offset] = (uint32_t)arrlenu(region->sites) - 1;
    }
    return &region->sites[region->site_numbers[offset]];
}

uint32_t usp_region_state(struct usp_region *region, const struct usp_frame_state *state)
{
    uint32_t index = USP_TRY_INTERN(&region->state_set, region->states, *state, sizeof *state);
    if (index != USP_NOT_INTERNED)
        return index;
    region->code.size = 0;
    return 0;
}

uint64_t usp_region_skip_padding(struct usp_region *region, uint64_t offset)
{
    enum {
        LONGEST_PADDING = 256
    };
    for (uint64_t end = offset + LONGEST_PADDING;
         offset < end && usp_region_holds(region, offset);) {
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        if (!instruction->is_padding || (region->marks[offset] & (USP_MARK_ENTRY | USP_MARK_DATA)))
            break;
        offset += instruction->length;
    }
    return offset;
}

enum {
    MOST_STEPS = 256,
    MOST_NESTED_CALLS = 4
};

/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_NESTED_CALLS deep */
static bool returns(struct usp_region *region, uint64_t entry, unsigned depth)
{
    if (!usp_region_holds(region, entry) || depth == MOST_NESTED_CALLS)
        return false;
    if (region->marks[entry] & USP_MARK_EXAMINED)
        return region->marks[entry] & USP_MARK_RETURNS;
    region->marks[entry] |= USP_MARK_EXAMINED;
    /* Breadth first, with no record of what was seen: a probe may be using the sites' own. */
    uint64_t queue[2 * MOST_STEPS + 1] = {entry};
    for (size_t next = 0, end = 1; next < USP_MIN(end, MOST_STEPS); next++) {
        if (!usp_region_holds(region, queue[next]))
            continue;
        struct usp_instruction instruction = usp_region_site(region, queue[next])->instruction;
        uint64_t target = usp_region_target(region, &instruction);
        if (instruction.flow == USP_FLOW_RETURN) {
            region->marks[entry] |= USP_MARK_RETURNS;
            return true;
        }
        if (instruction.flow == USP_FLOW_JUMP ||
            (instruction.flow == USP_FLOW_BRANCH && target > queue[next]))
            queue[end++] = target;
        if (instruction.flow == USP_FLOW_NEXT || instruction.flow == USP_FLOW_BRANCH ||
            (instruction.flow == USP_FLOW_CALL && returns(region, target, depth + 1)))
            queue[end++] = queue[next] + instruction.length;
    }
    return false;
}

bool usp_region_surely_returns(struct usp_region *region, uint64_t offset)
{
    return returns(region, offset, 0);
}
