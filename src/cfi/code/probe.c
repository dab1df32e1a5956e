#include "cfi/code/probe.h"

enum {
    MOST_STEPS = 600,
    /* The weights of evidence that is not decisive. */
    LEAVES_BARE = 2,
    CALL_ALIGNED = 4,
    SAVES_LINK = 30, /* a function that never returns may save nothing else */
    CONTRADICTED_AFTER_CALL = -2,
    REGISTER_LOST = -20,
};

struct usp_path {
    uint64_t offset;
    bool passed_call;        /* so what it finds may be another function's */
    bool straight_from_call; /* nothing but padding since */
    struct usp_frame_state state;
};

struct search {
    struct usp_region *region;
    struct usp_probe probe;
    uint32_t visit;
    unsigned steps;
    bool has_judged_call;
    bool has_lost_register;
    bool has_saved_link;
    bool has_left_bare;
    bool was_contradicted;
    struct usp_verdict verdict;
};

static bool is_decided(const struct search *search)
{
    return search->verdict.score == USP_CONFIRMED || search->verdict.score == USP_REFUTED;
}

static void weigh_once(struct search *search, bool *weighed, int weight)
{
    search->verdict.score += *weighed ? 0 : weight;
    *weighed = true;
}

static void conclude(struct search *search, const struct usp_path *path, bool fits)
{
    if (fits && !search->has_lost_register)
        search->verdict.score = USP_CONFIRMED;
    else if (fits) /* as hand-written code may, with its own conventions */
        weigh_once(search, &search->has_left_bare, LEAVES_BARE - REGISTER_LOST);
    else if (!path->passed_call)
        search->verdict.score = USP_REFUTED;
    else if (!path->straight_from_call)
        weigh_once(search, &search->was_contradicted, CONTRADICTED_AFTER_CALL);
}

/* Returns whether the path has reached code that says whether the guess fits. */
static bool meets_known_code(struct search *search, const struct usp_path *path)
{
    struct usp_region *region = search->region;
    if (region->marks[path->offset] & USP_MARK_ENTRY) {
        if (!path->straight_from_call)
            conclude(search, path, usp_frame_state_is_bare(region->arch, &path->state));
        return true;
    }
    uint32_t known = usp_region_site(region, path->offset)->state;
    if (!known && (region->marks[path->offset] & USP_MARK_DATA)) {
        conclude(search, path, false);
        return true;
    }
    if (!known)
        return false;
    if (!search->verdict.known_state && !path->straight_from_call)
        search->verdict.known_state = known;
    conclude(search, path,
             usp_frame_states_agree(region->arch, &region->states[known], &path->state));
    return true;
}

/* Returns whether the path goes on after the call. */
static bool judge_call(struct search *search, struct usp_path *path, uint64_t target)
{
    const struct usp_arch *arch = search->region->arch;
    if (!path->state.is_root && usp_has_link_register(arch) &&
        usp_frame_state_has_lost(arch, &path->state, arch->ra)) {
        conclude(search, path, false);
        return false;
    }
    /* gcc does not align the stack for a callee that it knows not to need it. */
    if (usp_region_surely_returns(search->region, target))
        return true;
    struct usp_value sp = path->state.registers[arch->sp];
    bool is_known = sp.base == USP_VALUE_CFA && !path->state.is_root;
    bool is_aligned = sp.offset % arch->call_alignment == 0;
    if (is_known && !path->passed_call)
        weigh_once(search, &search->has_judged_call, is_aligned ? CALL_ALIGNED : -CALL_ALIGNED);
    if (search->probe.passes_calls && (is_aligned || !is_known)) {
        path->passed_call = path->straight_from_call = true;
        USP_TRY_PUT(search->region->paths, *path);
    }
    return false;
}

/* A jump that leaves what we can see is a tail call, a switch, or the way to a cold part. */
static void judge_departure(struct search *search, const struct usp_path *path,
                            const struct usp_instruction *jump)
{
    const struct usp_region *region = search->region;
    if (!usp_frame_state_is_bare(region->arch, &path->state))
        return;
    if (!usp_frame_state_is_bare(region->arch, &region->states[search->probe.state]))
        conclude(search, path, true);
    else if (jump->target || jump->through_fixed_slot)
        weigh_once(search, &search->has_left_bare, LEAVES_BARE);
}

/* Takes the path over one instruction. Returns whether it goes on. */
static bool step(struct search *search, struct usp_path *path,
                 const struct usp_instruction *instruction)
{
    struct usp_region *region = search->region;
    const struct usp_arch *arch = region->arch;
    uint64_t target = usp_region_target(region, instruction);
    path->straight_from_call &= instruction->is_padding;
    path->offset += instruction->length;
    bool had_saved_link = path->state.saved_at[arch->ra].base;
    if (usp_frame_state_apply(arch, instruction, &path->state)) {
        struct usp_value sp = path->state.registers[arch->sp];
        if (sp.base == USP_VALUE_CFA && sp.offset > 0 && !path->state.is_root) {
            conclude(search, path, false);
            return false;
        }
        if (!path->passed_call && !had_saved_link && path->state.saved_at[arch->ra].base)
            weigh_once(search, &search->has_saved_link, SAVES_LINK);
        if (!path->passed_call && usp_frame_state_has_lost_register(arch, &path->state))
            weigh_once(search, &search->has_lost_register, REGISTER_LOST);
    }
    switch (instruction->flow) {
    case USP_FLOW_CALL:
        return instruction->only_reads_pc || judge_call(search, path, target);
    case USP_FLOW_RETURN:
        conclude(search, path, usp_frame_state_is_bare(arch, &path->state));
        return false;
    case USP_FLOW_JUMP:
        path->offset = target;
        if (!usp_region_holds(region, target))
            judge_departure(search, path, instruction);
        return true;
    case USP_FLOW_BRANCH: {
        struct usp_path taken = *path;
        taken.offset = target;
        usp_frame_state_decide(arch, instruction, true, &taken.state);
        usp_frame_state_decide(arch, instruction, false, &path->state);
        USP_TRY_PUT(region->paths, taken);
        return true;
    }
    default:
        return instruction->flow != USP_FLOW_STOP;
    }
}

static void follow(struct search *search, struct usp_path path)
{
    struct usp_region *region = search->region;
    while (usp_region_holds(region, path.offset) && search->steps++ < MOST_STEPS &&
           !meets_known_code(search, &path)) {
        struct usp_site *site = usp_region_site(region, path.offset);
        struct usp_instruction instruction = site->instruction;
        if (site->visit == search->visit)
            return;
        site->visit = search->visit;
        if (!step(search, &path, &instruction) || is_decided(search))
            return;
    }
}

struct usp_verdict usp_probe(struct usp_region *region, struct usp_probe probe)
{
    struct search search = {.region = region, .probe = probe, .visit = ++region->last_visit};
    USP_CLEAR(region->paths);
    USP_TRY_PUT(region->paths,
                ((struct usp_path){.offset = probe.offset, .state = region->states[probe.state]}));
    /* First all that can be said without trusting a call to return. */
    for (int passed_call = 0; passed_call <= 1; passed_call++)
        for (size_t i = 0; i < arrlenu(region->paths) && !is_decided(&search); i++)
            if (region->paths[i].passed_call == passed_call)
                follow(&search, region->paths[i]);
    return search.verdict;
}
