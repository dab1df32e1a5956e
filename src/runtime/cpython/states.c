#include "runtime/cpython/states.h"

#include "base/search.h"

enum {
    /* An evaluator that has yet to link its frame, or has unlinked it, calls next to nothing. */
    MOST_CALLS_WHILE_UNLINKED = 2
};

/* Frames of the capture: one thread state's, or those that one call of the evaluator runs. */
struct run {
    uint64_t address; /* of something in that evaluator's native frame, or 0 before 3.11 */
    size_t start;
    size_t count;
    size_t entry_count;
    bool is_torn;
};

static uint64_t address_in_mark(const struct usp_captured_frame *frame)
{
    return usp_captured_code(frame) ? 0 : usp_captured_word(frame);
}

static struct run state_at(struct usp_capture capture, size_t start)
{
    struct run state = {.start = start, .is_torn = true};
    for (; start + state.count < capture.count; state.count++) {
        const struct usp_captured_frame *frame = &capture.frames[start + state.count];
        if (usp_captured_flags(frame) & USP_CAPTURED_ENDS_STATE) {
            state.is_torn = usp_captured_flags(frame) & USP_CAPTURED_IS_TORN;
            state.address = address_in_mark(frame);
            break;
        }
        state.entry_count += usp_captured_flags(frame) & USP_CAPTURED_IS_ENTRY;
    }
    return state;
}

static void add_groups(struct usp_capture capture, struct run state, struct run **groups)
{
    size_t start = state.start;
    for (size_t i = start; i < state.start + state.count; i++) {
        if (!(usp_captured_flags(&capture.frames[i]) & USP_CAPTURED_IS_ENTRY))
            continue;
        uint64_t address = address_in_mark(&capture.frames[i]) ?: state.address;
        arrput(*groups, ((struct run){.address = address, .start = start, .count = i + 1 - start}));
        start = i + 1;
    }
}

static int innermost_first(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    return a->address != b->address ? USP_ORDER(a->address, b->address)
                                    : USP_ORDER(a->start, b->start);
}

/* Takes whole states, newest first, until each evaluator has a group. Returns how many groups. */
static size_t gather(struct usp_interpreter *interpreter, struct usp_capture capture,
                     size_t evaluator_count, bool is_rooted)
{
    struct run *groups = NULL;
    size_t state_count = 0;
    for (size_t at = 0; at < capture.count && (!groups || arrlenu(groups) < evaluator_count);) {
        struct run state = state_at(capture, at);
        at += state.count + 1;
        if (state.is_torn || (is_rooted && arrlenu(groups) + state.entry_count > evaluator_count))
            continue;
        add_groups(capture, state, &groups);
        state_count++;
    }
    if (state_count > 1)
        USP_SORT(groups, innermost_first);
    USP_CLEAR(interpreter->chosen);
    USP_EACH (group, groups)
        memcpy(arraddnptr(interpreter->chosen, group->count), capture.frames + group->start,
               group->count * sizeof *capture.frames);
    size_t count = arrlenu(groups);
    arrfree(groups);
    return count;
}

struct usp_capture usp_cpython_choose_states(struct usp_interpreter *interpreter,
                                             struct usp_capture capture, size_t first,
                                             const struct usp_stack *stack)
{
    size_t evaluator_count = usp_interpreter_count_evaluators(interpreter, first, stack);
    bool is_rooted = usp_end_reaches_root(stack->end);
    if (!capture.count || (is_rooted && !evaluator_count))
        return (struct usp_capture){.end = capture.end};
    struct run newest = state_at(capture, 0);
    if (!newest.is_torn && newest.entry_count == evaluator_count)
        return (struct usp_capture){capture.frames, newest.count, USP_CAPTURE_WHOLE, 0};
    size_t group_count = gather(interpreter, capture, evaluator_count, is_rooted);
    if (!group_count && newest.is_torn) /* its inner frames are still of use */
        return (struct usp_capture){capture.frames, newest.count, USP_CAPTURE_BROKEN, 0};
    size_t depth = 0;
    while (first + depth < stack->count &&
           !usp_runtime_is_evaluator(interpreter->runtime, &stack->frames[first + depth]))
        depth++;
    bool is_whole =
        group_count >= evaluator_count ||
        (!newest.is_torn && capture.end == USP_CAPTURE_WHOLE && depth <= MOST_CALLS_WHILE_UNLINKED);
    return (struct usp_capture){interpreter->chosen, arrlenu(interpreter->chosen),
                                is_whole ? USP_CAPTURE_WHOLE : USP_CAPTURE_BROKEN, 0};
}
