#include "runtime/weaver.h"

#include "runtime/evaluator.h"

enum {
    MOST_CAPTIONS_KEPT = 1 << 17
};

struct usp_strand {
    uint32_t caption; /* 0 if it is not shown */
    bool is_entry;
};

void usp_weaver_init(struct usp_weaver *weaver, struct usp_runtime *runtime,
                     struct usp_range evaluator)
{
    weaver->runtime = runtime;
    weaver->taker.remote = &runtime->remote;
    weaver->evaluator = usp_function_parts(runtime->module, evaluator);
    runtime->recipe = &weaver->taker.glimpser.recipe;
}

void usp_weaver_destroy(void *state)
{
    struct usp_weaver *weaver = state;
    arrfree(weaver->taker.frames);
    arrfree(weaver->evaluator);
    hmfree(weaver->captions);
    arrfree(weaver->strands);
    arrfree(weaver->natives);
    free(weaver);
}

static bool is_evaluator(const struct usp_weaver *weaver, const struct usp_frame *frame)
{
    USP_EACH (part, weaver->evaluator)
        if (usp_range_holds(*part, usp_frame_instruction(frame) - weaver->runtime->bias))
            return true;
    return false;
}

size_t usp_weaver_count_evaluators(const struct usp_weaver *weaver, size_t first,
                                   const struct usp_stack *stack)
{
    size_t count = 0;
    for (size_t i = first; i < stack->count; i++)
        count += is_evaluator(weaver, &stack->frames[i]);
    return count;
}

static uint32_t caption_of(struct usp_weaver *weaver, struct usp_glimpsed frame)
{
    if (!usp_glimpsed_code(&frame))
        return 0;
    ptrdiff_t known = hmgeti(weaver->captions, frame);
    if (known >= 0)
        return weaver->captions[known].value;
    struct usp_runtime *runtime = weaver->runtime;
    struct usp_caption caption = {.kind = runtime->kind->frame_kind,
                                  .traits.execution = USP_EXECUTION_INTERPRETED};
    usp_glimpser_forget(&weaver->taker.glimpser);
    enum usp_finding finding = weaver->describe(weaver, &frame, &caption);
    if (finding == USP_FOUND_OTHER_CODE) {
        usp_runtime_hurry(runtime);
        return usp_runtime_unknown_caption(runtime);
    }
    uint32_t number = finding == USP_FOUND_SHIM ? 0 : usp_captions_add(&runtime->captions, caption);
    if (hmlenu(weaver->captions) == MOST_CAPTIONS_KEPT)
        hmfree(weaver->captions);
    if (caption.line || !caption.file) /* else the same code may yet come back, with its lines */
        hmput(weaver->captions, frame, number);
    return number;
}

static uint32_t placed_at(struct usp_captions *captions, uint32_t number, uint32_t caller)
{
    struct usp_caption caption = *usp_caption(captions, number);
    if (!caption.function || !caller)
        return number;
    caption.file = usp_caption(captions, caller)->file;
    caption.line = usp_caption(captions, caller)->line;
    return usp_captions_add(captions, caption);
}

static uint32_t approximated(struct usp_captions *captions, uint32_t number)
{
    struct usp_caption caption = *usp_caption(captions, number);
    caption.traits.is_approximate = caption.line;
    return usp_captions_add(captions, caption);
}

/* Returns how many are entries. */
static size_t make_strands(struct usp_weaver *weaver, struct usp_glimpse glimpse)
{
    size_t entry_count = 0;
    uint32_t caller = 0;
    arrsetlen(weaver->strands, glimpse.count);
    for (size_t i = glimpse.count; i-- > 0;) {
        unsigned flags = usp_glimpsed_flags(&glimpse.frames[i]);
        uint32_t caption = caption_of(weaver, glimpse.frames[i]);
        if (caption && (flags & USP_GLIMPSED_IS_NATIVE))
            caption = placed_at(&weaver->runtime->captions, caption, caller);
        else if (caption && !i && weaver->is_top_compiled)
            caption = approximated(&weaver->runtime->captions, caption);
        caller = caption ?: caller;
        weaver->strands[i] = (struct usp_strand){caption, flags & USP_GLIMPSED_IS_ENTRY};
        entry_count += weaver->strands[i].is_entry;
    }
    return entry_count;
}

struct loom {
    const struct usp_weaver *weaver;
    struct usp_stack *stack;
    size_t next_strand;
};

static void add(struct loom *loom, struct usp_frame frame)
{
    if (!usp_stack_push(loom->stack, frame))
        loom->stack->end = USP_END_DEPTH_LIMIT;
}

static void add_beside(struct loom *loom, struct usp_frame native, uint32_t caption)
{
    native.via = USP_VIA_RUNTIME;
    native.caption = caption;
    if (caption)
        add(loom, native);
}

/* Returns false if the strands ran out before so many entries. */
static bool add_strands(struct loom *loom, struct usp_frame native, size_t entry_count)
{
    while (entry_count && loom->next_strand < arrlenu(loom->weaver->strands)) {
        struct usp_strand strand = loom->weaver->strands[loom->next_strand++];
        add_beside(loom, native, strand.caption);
        entry_count -= strand.is_entry;
    }
    return !entry_count;
}

static void weave(struct usp_weaver *weaver, struct usp_glimpse glimpse, size_t evaluator_count,
                  size_t first, struct usp_stack *stack)
{
    size_t entries_left = make_strands(weaver, glimpse);
    /* With several evaluators to spare, the thread was not found or its chain has been cut. */
    bool is_whole = glimpse.end == USP_GLIMPSE_WHOLE && evaluator_count <= entries_left + 1;
    bool is_rooted = stack->end == USP_END_ROOT;
    /* The innermost evaluator may not have begun, or frames may be waiting for one, or outlive it.
     */
    size_t share = 1;
    if (is_whole && is_rooted)
        share = entries_left + 1 - evaluator_count;

    size_t count = stack->count - first;
    arrsetlen(weaver->natives, count);
    memcpy(weaver->natives, stack->frames + first, count * sizeof *weaver->natives);
    struct loom loom = {weaver, stack, 0};
    stack->count = first;
    if (!evaluator_count && is_rooted)
        add_strands(&loom, *weaver->natives, SIZE_MAX);
    USP_EACH (native, weaver->natives) {
        if (!is_evaluator(weaver, native)) {
            add(&loom, *native);
            continue;
        }
        if (!add_strands(&loom, *native, share) && !is_whole)
            add_beside(&loom, *native, usp_runtime_unknown_caption(weaver->runtime));
        add(&loom, *native);
        entries_left -= USP_MIN(share, entries_left);
        share = 1;
        if (!entries_left && is_whole) /* methods in C, which need no evaluator */
            add_strands(&loom, *native, SIZE_MAX);
    }
    add_strands(&loom, arrlast(weaver->natives), SIZE_MAX);
}

static bool try_weaving(struct usp_weaver *weaver, const struct usp_moment *moment, size_t first,
                        struct usp_stack *stack)
{
    size_t evaluator_count = usp_weaver_count_evaluators(weaver, first, stack);
    if (moment->is_from_perf) {
        if (evaluator_count)
            usp_runtime_warn(weaver->runtime, "they are not on the stack, which is all that the "
                                              "perf engine copies; use --engine ebpf or ptrace");
        return false;
    }
    struct usp_glimpse glimpse =
        usp_moment_is_still(moment)
            ? usp_glimpse_take(&weaver->taker, weaver->steps, moment->thread_pointer)
            : moment->glimpse;
    if (!evaluator_count && !glimpse.count)
        return false;
    weave(weaver, glimpse, evaluator_count, first, stack);
    return true;
}

bool usp_weaver_weave(void *state, const struct usp_moment *moment, size_t first,
                      struct usp_stack *stack)
{
    struct usp_weaver *weaver = state;
    bool has_woven = try_weaving(weaver, moment, first, stack);
    weaver->is_top_compiled = false;
    return has_woven;
}
