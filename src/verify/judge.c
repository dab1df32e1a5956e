#include "verify/judge.h"

#include "base/alloc.h"
#include "engine/perf/open.h"
#include "verify/diagnosis.h"

struct usp_judge {
    struct usp_findings *findings;
    struct {
        struct usp_place key;
        bool value;
    } * seen;
    struct usp_walker *walkers[USP_VIEW_COUNT];
    struct usp_stack stack;
    uint8_t stack_copy[USP_PERF_STACK_COPY_SIZE];
};

struct walk {
    struct usp_frame *frames; /* stb_ds array */
    enum usp_end end;
    bool met_wrong_rule; /* it did not take what a record said, or could not */
};

struct usp_appeal {
    struct usp_judged_instruction instruction;
    struct walk walks[USP_VIEW_COUNT];
    struct usp_fault faults[USP_VIEW_COUNT]; /* each with a count of 0 if there is none */
};

struct usp_judge *usp_judge_create(struct usp_findings *findings)
{
    struct usp_judge *judge = USP_NEW(struct usp_judge);
    judge->findings = findings;
    for (size_t view = 0; view < USP_VIEW_COUNT; view++)
        judge->walkers[view] = usp_walker_create();
    return judge;
}

void usp_judge_destroy(struct usp_judge *judge)
{
    for (size_t view = 0; view < USP_VIEW_COUNT; view++)
        usp_walker_destroy(judge->walkers[view]);
    hmfree(judge->seen);
    free(judge);
}

/* The kernel sets the PC back over a system call that it will restart. */
static bool is_caller(const struct usp_caller *caller, const struct usp_frame *frame)
{
    return caller->registers.pc - (frame->address - frame->mode_bit) <=
           (caller->interrupted ? USP_LONGEST_SYSTEM_CALL : 0);
}

static bool is_any_caller(const struct usp_context *truth, const struct usp_frame *frame)
{
    USP_EACH (caller, truth->callers)
        if (is_caller(caller, frame))
            return true;
    return false;
}

/* How many frames are right, given that the first `skipped` are. */
static size_t count_right(const struct walk *walk, size_t skipped, const struct usp_context *truth)
{
    size_t count = skipped;
    for (size_t left = arrlenu(truth->callers); left && count < arrlenu(walk->frames); left--) {
        if (!is_caller(&truth->callers[left - 1], &walk->frames[count]))
            break;
        count++;
    }
    return count;
}

static struct usp_verdict_on_walk compare(const struct walk *walk, size_t skipped,
                                          const struct usp_context *truth)
{
    size_t count = arrlenu(walk->frames);
    size_t right = count_right(walk, skipped, truth);
    bool has_all = right == skipped + arrlenu(truth->callers);
    bool is_root = usp_end_reaches_root(walk->end);
    /* The frames on the other stack of a switch are no callers in the shadow's sense. */
    if (right < count && walk->frames[right].via == USP_VIA_STACK_SWITCH)
        return (struct usp_verdict_on_walk){.outcome = is_root ? USP_EXACT : USP_SHORT};
    if (has_all && (truth->open_ended || (right == count && is_root)))
        return (struct usp_verdict_on_walk){.outcome = USP_EXACT, .mended = walk->met_wrong_rule};
    if (right == count && !is_root)
        return (struct usp_verdict_on_walk){.outcome =
                                                walk->met_wrong_rule ? USP_WRONG : USP_SHORT};
    struct usp_verdict_on_walk verdict = {.outcome = USP_WRONG, .false_root = is_root};
    for (size_t i = right; i < count; i++)
        verdict.invented |= !is_any_caller(truth, &walk->frames[i]);
    return verdict;
}

static bool is_flawless(struct usp_verdict_on_walk verdict)
{
    return verdict.outcome == USP_EXACT && !verdict.mended;
}

static struct usp_snapshot view_of(struct usp_judge *judge, const struct usp_snapshot *live,
                                   enum usp_view view)
{
    struct usp_snapshot snapshot = *live;
    uint64_t sp = live->registers.value[live->arch->sp];
    if (view == USP_VIEW_LIVE) {
        size_t size =
            live->read_code(live->code_context, sp, USP_PERF_STACK_COPY_SIZE, judge->stack_copy);
        snapshot.memory.stack_address = sp;
        snapshot.memory.stack = (struct usp_bytes){judge->stack_copy, size};
        return snapshot;
    }
    uint64_t sampled = 0;
    USP_EACH_BIT (bit, live->arch->perf_mask)
        sampled |= USP_BIT(live->arch->perf_order.numbers[bit]);
    snapshot.registers.known &= sampled;
    snapshot.registers.mode = USP_MODE_UNKNOWN;
    snapshot.memory.read = NULL;
    snapshot.read_code = NULL;
    return snapshot;
}

static struct walk take_walk(struct usp_judge *judge, const struct usp_snapshot *snapshot,
                             enum usp_view view)
{
    judge->stack.count = 0;
    usp_walk(judge->walkers[view], snapshot, &judge->stack);
    struct walk walk = {.end = judge->stack.end, .met_wrong_rule = judge->stack.met_wrong_rule};
    memcpy(arraddnptr(walk.frames, judge->stack.count), judge->stack.frames,
           judge->stack.count * sizeof *walk.frames);
    return walk;
}

static struct usp_fault find_fault(struct usp_judge *judge, const struct usp_snapshot *snapshot,
                                   enum usp_view view, struct usp_case walk)
{
    struct usp_walk_step *steps = NULL;
    judge->stack.count = 0;
    usp_walk_explained(judge->walkers[view], snapshot, &judge->stack, &steps);
    struct usp_fault fault = {.views = (uint8_t)USP_BIT(view), .end = judge->stack.end, .count = 1};
    walk.stack = &judge->stack;
    walk.steps = steps;
    walk.step_count = arrlenu(steps);
    walk.right_count = USP_MIN(walk.right_count, judge->stack.count);
    usp_diagnose(&walk, &fault);
    arrfree(steps);
    return fault;
}

static void conclude(struct usp_judge *judge, struct usp_appeal *appeal)
{
    struct usp_fault *live = &appeal->faults[USP_VIEW_LIVE];
    struct usp_fault *sample = &appeal->faults[USP_VIEW_SAMPLE];
    if (live->count && sample->count && live->outcome == sample->outcome &&
        !memcmp(&live->place, &sample->place, sizeof live->place)) {
        live->views |= sample->views;
        sample->count = 0;
    }
    arrput(judge->findings->instructions, appeal->instruction);
    for (size_t view = 0; view < USP_VIEW_COUNT; view++) {
        if (appeal->faults[view].count)
            usp_findings_add_fault(judge->findings, &appeal->faults[view]);
        arrfree(appeal->walks[view].frames);
    }
}

void usp_judge_instruction(struct usp_judge *judge, const struct usp_snapshot *live,
                           const struct usp_context *truth, struct usp_appeal **appeals)
{
    struct usp_place place = usp_place_of(live->space, live->registers.pc);
    if (hmgeti(judge->seen, place) >= 0)
        return;
    hmput(judge->seen, place, true);
    struct usp_appeal appeal = {.instruction.place = place};
    struct usp_snapshot snapshot = *live;
    for (enum usp_view view = 0; view < USP_VIEW_COUNT; view++) {
        snapshot = view_of(judge, &snapshot, view);
        const struct walk *walk = &appeal.walks[view];
        appeal.walks[view] = take_walk(judge, &snapshot, view);
        struct usp_verdict_on_walk verdict = compare(walk, 1, truth);
        appeal.instruction.verdicts[view] = verdict;
        if (is_flawless(verdict))
            continue;
        struct usp_case facts = {
            .live = live, .truth = truth, .right_count = count_right(walk, 1, truth)};
        appeal.faults[view] = find_fault(judge, &snapshot, view, facts);
        appeal.faults[view].outcome = verdict.outcome;
        appeal.faults[view].first_seen_at = place;
    }
    if (appeal.faults[USP_VIEW_LIVE].count || appeal.faults[USP_VIEW_SAMPLE].count)
        arrput(*appeals, appeal);
    else
        conclude(judge, &appeal);
}

/* The walk may have taken the place of arrival for the caller of the instruction's own frame. */
static void reconsider(struct usp_appeal *appeal, enum usp_view view,
                       const struct usp_context *arrival, uint64_t pc)
{
    const struct walk *walk = &appeal->walks[view];
    if (arrlenu(walk->frames) < 2 || walk->frames[1].address - walk->frames[1].mode_bit != pc)
        return;
    struct usp_verdict_on_walk verdict = compare(walk, 2, arrival);
    struct usp_verdict_on_walk *old = &appeal->instruction.verdicts[view];
    if (verdict.outcome >= old->outcome)
        return;
    *old = verdict;
    appeal->faults[view].outcome = verdict.outcome;
    appeal->faults[view].count = !is_flawless(verdict);
}

void usp_judge_appeals(struct usp_judge *judge, struct usp_appeal **appeals,
                       const struct usp_context *arrival, uint64_t pc)
{
    USP_EACH (appeal, *appeals) {
        for (enum usp_view view = 0; arrival && view < USP_VIEW_COUNT; view++)
            reconsider(appeal, view, arrival, pc);
        conclude(judge, appeal);
    }
    arrfree(*appeals);
}

struct usp_context usp_judge_seed(struct usp_judge *judge, const struct usp_snapshot *live)
{
    struct usp_walk_step *steps = NULL;
    judge->stack.count = 0;
    usp_walk_explained(judge->walkers[USP_VIEW_LIVE], live, &judge->stack, &steps);
    struct usp_context context = {.open_ended = !usp_end_reaches_root(judge->stack.end)};
    for (size_t i = USP_MIN(arrlenu(steps), judge->stack.count); i-- > 1;) {
        struct usp_caller caller = {.registers = steps[i].registers,
                                    .interrupted =
                                        judge->stack.frames[i].via == USP_VIA_SIGNAL_FRAME};
        caller.registers.pc = usp_without_mode(live->arch, caller.registers.pc);
        arrput(context.callers, caller);
    }
    context.open_ended |= arrlenu(steps) != judge->stack.count;
    arrfree(steps);
    return context;
}
