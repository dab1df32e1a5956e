/*
 * States spread from the functions' entries along jumps and branches, which are certain. Two things
 * are not. What follows a call may be another function, if the callee never returns. And some code
 * is reached by no direct jump: a switch's cases, and functions that are called through pointers.
 * Probes decide these, the surest first, since each decision becomes evidence for the next.
 */
#include "cfi/code/flow.h"

#include "base/cursor.h"
#include "cfi/code/probe.h"

enum {
    SWITCHES_REMEMBERED = 3
};

struct solver {
    struct usp_region *region;
    uint64_t *changed; /* instructions whose state has yet to be passed on */
    uint64_t *calls;   /* those that may not return, and are yet to be judged */
    uint64_t *postponed_calls;
};

static void reach(struct solver *solver, uint64_t offset, uint32_t state)
{
    struct usp_region *region = solver->region;
    if (!usp_region_holds(region, offset))
        return;
    struct usp_site *site = usp_region_site(region, offset);
    if (site->state == state || (site->state && (region->marks[offset] & USP_MARK_ENTRY)))
        return;
    if (site->state) {
        const struct usp_frame_state *old = &region->states[site->state];
        struct usp_frame_state both = *old;
        usp_frame_state_meet(region->arch, &region->states[state], &both);
        /* If the paths cannot both be right, the one found first is the surer. */
        if (old->is_root || (!usp_frame_state_finds_cfa(region->arch, &both) &&
                             usp_frame_state_finds_cfa(region->arch, old) &&
                             usp_frame_state_finds_cfa(region->arch, &region->states[state])))
            return;
        state = usp_region_state(region, &both);
        if (state == site->state)
            return;
    }
    site->state = state;
    usp_region_mark(region, offset, site->instruction.length, USP_MARK_COVERED);
    USP_TRY_PUT(solver->changed, offset);
}

static uint32_t state_after(struct usp_region *region, const struct usp_site *site, bool taken)
{
    struct usp_frame_state state = region->states[site->state];
    bool changed = usp_frame_state_apply(region->arch, &site->instruction, &state);
    if (site->instruction.flow == USP_FLOW_BRANCH && state.compared_with_sp != USP_NO_REGISTER) {
        usp_frame_state_decide(region->arch, &site->instruction, taken, &state);
        changed = true;
    }
    if (!changed || !memcmp(&state, &region->states[site->state], sizeof state))
        return site->state;
    return usp_region_state(region, &state);
}

static void reach_cases(struct solver *solver, uint64_t offset, const struct usp_site *site)
{
    const struct usp_region *region = solver->region;
    uint64_t start = offset + site->instruction.data_distance;
    struct usp_cursor table = usp_cursor_over(usp_slice(
        region->code, usp_without_mode(region->arch, start), site->instruction.data_size));
    size_t size = site->instruction.case_size;
    /* Small entries count halfwords. Words count bytes, and have the mode bit. */
    while (usp_cursor_left(&table))
        reach(solver,
              size == sizeof(uint32_t)
                  ? usp_without_mode(region->arch, start) + (uint64_t)usp_read_signed(&table, size)
                  : start + 2 * usp_read_unsigned(&table, size),
              site->state);
}

/* What lies ahead is an unrolled loop, or a switch's table of jumps. */
static void reach_ahead(struct solver *solver, uint64_t offset, const struct usp_site *site)
{
    struct usp_region *region = solver->region;
    size_t length = site->instruction.length;
    for (offset += 2 * length; usp_region_holds(region, offset); offset += length) {
        reach(solver, offset, site->state);
        if (usp_region_site(region, offset)->instruction.flow != USP_FLOW_JUMP)
            break;
    }
}

static void pass_on(struct solver *solver, uint64_t offset)
{
    struct usp_region *region = solver->region;
    struct usp_site site = *usp_region_site(region, offset);
    uint64_t target = usp_region_target(region, &site.instruction);
    enum usp_flow flow = site.instruction.flow;
    if (flow == USP_FLOW_JUMP || flow == USP_FLOW_BRANCH)
        reach(solver, target, state_after(region, &site, true));
    if (site.instruction.jumps_ahead)
        reach_ahead(solver, offset, &site);
    if (site.instruction.case_size)
        reach_cases(solver, offset, &site);
    if (flow == USP_FLOW_CALL && !site.instruction.only_reads_pc &&
        !usp_region_surely_returns(region, target))
        USP_TRY_PUT(solver->calls, offset);
    else if (usp_instruction_goes_on(&site.instruction))
        reach(solver, offset + site.instruction.length, state_after(region, &site, false));
}

static int score(struct usp_region *region, uint64_t offset, uint32_t state, bool passes_calls)
{
    return usp_probe(region, (struct usp_probe){offset, state, passes_calls}).score;
}

/* Decides whether the call returns to what follows it. */
static void judge_call(struct solver *solver, uint64_t offset, bool may_postpone)
{
    struct usp_region *region = solver->region;
    struct usp_site site = *usp_region_site(region, offset);
    uint32_t state = state_after(region, &site, false);
    uint64_t next = offset + site.instruction.length;
    uint64_t code = usp_region_skip_padding(region, next);
    if (!usp_region_holds(region, code) || (region->marks[code] & USP_MARK_ENTRY))
        return;
    uint32_t known = usp_region_site(region, code)->state;
    if (known) {
        if (usp_frame_states_agree(region->arch, &region->states[known], &region->states[state]))
            reach(solver, next, state);
        return;
    }
    if (region->marks[code] & USP_MARK_DATA)
        return;
    bool jumped_to = region->marks[code] & USP_MARK_JUMPED_TO;
    int as_entry = score(region, code, region->entry_state, true);
    int as_sequel = score(region, code, state, as_entry >= 0 || jumped_to);
    if (as_sequel == USP_REFUTED || as_sequel < as_entry)
        return;
    if (may_postpone && jumped_to && as_sequel != USP_CONFIRMED) {
        /* Cold parts of different functions stand side by side, and each ends in such a call. */
        region->marks[next] |= USP_MARK_POSTPONED;
        USP_TRY_PUT(solver->postponed_calls, offset);
    } else {
        reach(solver, next, state);
    }
}

static void settle(struct solver *solver)
{
    for (;;) {
        if (arrlenu(solver->changed))
            pass_on(solver, arrpop(solver->changed));
        else if (arrlenu(solver->calls))
            judge_call(solver, arrpop(solver->calls), true);
        else
            return;
    }
}

static void judge_postponed_calls(struct solver *solver)
{
    while (arrlenu(solver->postponed_calls)) {
        uint64_t offset = arrpop(solver->postponed_calls);
        size_t length = usp_region_site(solver->region, offset)->instruction.length;
        solver->region->marks[offset + length] &= ~USP_MARK_POSTPONED;
        judge_call(solver, offset, false);
        settle(solver);
    }
}

/* The states at the last few indirect jumps before some place, the latest first. */
struct switches {
    uint32_t states[SWITCHES_REMEMBERED];
    bool in_this_function; /* as far as is known, the latest is */
};

static void note_switch(struct usp_region *region, uint64_t offset, struct switches *switches)
{
    const struct usp_site *site = usp_region_site(region, offset);
    const struct usp_instruction *jump = &site->instruction;
    /* Only on x86 does a switch have cases in a cold part, beyond other functions. */
    if (usp_has_link_register(region->arch) &&
        (region->marks[offset] & (USP_MARK_ENTRY | USP_MARK_LIKELY_ENTRY)))
        *switches = (struct switches){0};
    switches->in_this_function &= !(region->marks[offset] & USP_MARK_ENTRY);
    if (!site->state || jump->flow != USP_FLOW_JUMP || jump->target || jump->through_fixed_slot ||
        jump->case_size || usp_frame_state_is_bare(region->arch, &region->states[site->state]))
        return;
    if (site->state != switches->states[0])
        memmove(switches->states + 1, switches->states,
                sizeof switches->states - sizeof *switches->states);
    switches->states[0] = site->state;
    switches->in_this_function = true;
}

struct guess {
    uint32_t state;
    int score;
};

static struct guess best_guess(struct usp_region *region, uint64_t offset,
                               const struct switches *switches)
{
    struct guess best = {0, USP_REFUTED};
    uint32_t candidates[2 + SWITCHES_REMEMBERED] = {0};
    /* The earlier wins a tie. The last is the state of whatever known code the others run into. */
    memcpy(candidates + 1, switches->states, sizeof switches->states);
    candidates[0] = switches->in_this_function ? switches->states[0] : region->entry_state;
    candidates[1] = switches->in_this_function ? region->entry_state : switches->states[0];
    uint32_t *met = &candidates[USP_COUNT(candidates) - 1];
    for (size_t i = 0; i < USP_COUNT(candidates) && best.score != USP_CONFIRMED; i++) {
        if (!candidates[i] || region->states[candidates[i]].is_root)
            continue;
        struct usp_verdict verdict =
            usp_probe(region, (struct usp_probe){offset, candidates[i], true});
        if (verdict.score > best.score)
            best = (struct guess){candidates[i], verdict.score};
        if (!*met)
            *met = verdict.known_state;
    }
    return best;
}

/* The end of the instructions that surely follow each other from `offset`. */
static uint64_t end_of_run(struct usp_region *region, uint64_t offset)
{
    bool goes_on;
    do {
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        goes_on = usp_instruction_goes_on(instruction) && instruction->flow != USP_FLOW_CALL;
        offset += instruction->length;
    } while (goes_on && usp_region_holds(region, offset) &&
             !(region->marks[offset] & USP_MARK_COVERED));
    return offset;
}

struct round {
    int least_score;
    int least_score_as_entry;
    bool takes_jump_targets; /* better reached from their jump, if that can be reached itself */
};

static void adopt_orphans(struct solver *solver, struct round round)
{
    struct usp_region *region = solver->region;
    struct switches switches = {0};
    for (uint64_t offset = 0; usp_region_holds(region, offset);) {
        if (region->marks[offset] & USP_MARK_COVERED) {
            if (region->site_numbers[offset])
                note_switch(region, offset, &switches);
            offset++;
            continue;
        }
        offset = usp_region_with_mode(region, offset);
        uint8_t marks = region->marks[offset];
        const struct usp_instruction *instruction = &usp_region_site(region, offset)->instruction;
        if (instruction->is_padding && !(marks & USP_MARK_POSTPONED)) {
            offset += instruction->length;
            continue;
        }
        struct guess guess = {0, USP_REFUTED};
        if (!(marks & USP_MARK_POSTPONED) &&
            (round.takes_jump_targets || !(marks & USP_MARK_JUMPED_TO)))
            guess = best_guess(region, offset, &switches);
        bool is_entry = guess.state == region->entry_state;
        if (guess.score < (is_entry ? round.least_score_as_entry : round.least_score)) {
            offset = end_of_run(region, offset);
            continue;
        }
        region->marks[offset] |= is_entry ? USP_MARK_LIKELY_ENTRY : 0;
        reach(solver, offset, guess.state);
        settle(solver);
    }
}

static void start_at_root(struct solver *solver, uint64_t root)
{
    struct usp_region *region = solver->region;
    if (!usp_region_holds(region, root))
        return;
    /* Old linkers give a library the entry of its first function, which returns like any other. */
    region->marks[root] &= ~USP_MARK_ENTRY;
    bool returns = score(region, root, region->entry_state, false) == USP_CONFIRMED &&
                   usp_region_surely_returns(region, root);
    region->marks[root] |= USP_MARK_ENTRY;
    struct usp_frame_state state = region->states[region->entry_state];
    state.is_root = !returns;
    reach(solver, root, usp_region_state(region, &state));
}

void usp_flow_solve(struct usp_region *region, uint64_t root)
{
    struct solver solver = {.region = region};
    start_at_root(&solver, root);
    for (uint64_t offset = 0; usp_region_holds(region, offset); offset++)
        if (region->marks[offset] & USP_MARK_ENTRY)
            reach(&solver, offset, region->entry_state);
    settle(&solver);

    static const struct round rounds[] = {
        {USP_CONFIRMED, 1, false},
        {USP_CONFIRMED, 1, false},
        {0, 0, false},
        {0, 0, true},
    };
    for (size_t i = 0; i < USP_COUNT(rounds); i++) {
        adopt_orphans(&solver, rounds[i]);
        judge_postponed_calls(&solver);
    }
    arrfree(solver.changed);
    arrfree(solver.calls);
    arrfree(solver.postponed_calls);
}
