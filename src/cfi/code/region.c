#include "cfi/code/region.h"

#include "base/cursor.h"

/* Reads straight through, to learn what is called and what is jumped to. */
static void mark_targets(struct usp_region *region)
{
    for (uint64_t offset = 0; usp_region_holds(region, offset);) {
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        uint64_t target = usp_region_target(region, instruction);
        if (usp_region_holds(region, target) && instruction->flow != USP_FLOW_NEXT)
            region->marks[target] |=
                instruction->flow == USP_FLOW_CALL ? USP_MARK_ENTRY : USP_MARK_JUMPED_TO;
        offset += instruction->length;
    }
    /* Data that reads as a call points anywhere; a real one points to an instruction's start. */
    for (uint64_t offset = 1; usp_region_holds(region, offset); offset++)
        if (!region->site_numbers[offset])
            region->marks[offset] = 0;
}

void usp_region_init(struct usp_region *region, const struct usp_arch *arch, uint64_t address,
                     struct usp_bytes code)
{
    *region = (struct usp_region){.arch = arch, .address = address, .code = code};
    region->marks = usp_zalloc(code.size, sizeof *region->marks);
    region->site_numbers = usp_zalloc(code.size, sizeof *region->site_numbers);
    arrput(region->sites, (struct usp_site){0});
    arrput(region->states, (struct usp_frame_state){0});
    struct usp_frame_state entry = usp_frame_state_at_entry(arch);
    region->entry_state = usp_region_state(region, &entry);
    mark_targets(region);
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
        region->arch->decode(usp_slice(region->code, offset, region->code.size - offset),
                             region->address + offset, &site.instruction);
        region->site_numbers[offset] = (uint32_t)arrlenu(region->sites);
        arrput(region->sites, site);
    }
    return &region->sites[region->site_numbers[offset]];
}

uint32_t usp_region_state(struct usp_region *region, const struct usp_frame_state *state)
{
    return USP_INTERN(&region->state_set, region->states, *state, sizeof *state);
}

uint64_t usp_region_skip_padding(struct usp_region *region, uint64_t offset)
{
    enum {
        LONGEST_PADDING = 256
    };
    for (uint64_t end = offset + LONGEST_PADDING;
         offset < end && usp_region_holds(region, offset);) {
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        if (!instruction->is_padding || (region->marks[offset] & USP_MARK_ENTRY))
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
