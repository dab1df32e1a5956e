/* Adds a glimpse of the thread's script frames to the sample: see runtime/recipe.h. */
#pragma once

#include "source/ebpf/kernel/walk.h"

#include "runtime/cpython/glimpse.h"
#include "runtime/ruby/glimpse.h"
#include "runtime/v8/glimpse.h"

USP_INLINE bool usp_glimpser_fetch(struct usp_glimpser *glimpser, uint64_t address, size_t size,
                                   void *out)
{
    (void)glimpser;
    return !bpf_probe_read_user(out, size, (void *)address);
}

USP_INLINE bool usp_glimpser_put(struct usp_glimpser *glimpser, struct usp_glimpsed frame)
{
    struct workspace *work = (void *)((char *)glimpser - offsetof(struct workspace, glimpser));
    uint64_t count = OPAQUE(work->word_count);
    if (count > SAMPLE_WORDS - USP_BPF_GLIMPSED_WORDS)
        return false;
    *(struct usp_glimpsed *)(work->words + count) = frame;
    work->word_count += USP_BPF_GLIMPSED_WORDS;
    work->sample.glimpsed_count++;
    return true;
}

/* A global function, which the verifier goes through only once. Returns whether to go on. */
__noinline int take_glimpse_step(uint32_t cpu, uint32_t round)
{
    struct workspace *work = element(&workspaces, cpu);
    if (!work)
        return false;
    struct usp_glimpser *glimpser = &work->glimpser;
    switch (glimpser->recipe.kind) {
    case USP_RECIPE_CPYTHON:
        return round ? usp_cpython_glimpse_step(glimpser) : usp_cpython_glimpse_begin(glimpser);
    case USP_RECIPE_RUBY:
        return round ? usp_ruby_glimpse_step(glimpser) : usp_ruby_glimpse_begin(glimpser);
    default:
        return round ? usp_v8_glimpse_step(glimpser) : usp_v8_glimpse_begin(glimpser);
    }
}

static long go_on_glimpsing(uint32_t round, const struct walk *walk)
{
    return take_glimpse_step(walk->cpu, round) ? GO_ON : STOP;
}

__noinline int take_glimpse(uint32_t cpu)
{
    struct workspace *work = element(&workspaces, cpu);
    const uint8_t *bytes = element(&pool, 0);
    const struct usp_pool_space *space =
        work && bytes ? record_at(bytes, work->space_position) : NULL;
    if (!space || !space->recipe.kind || space->image.id != work->sample.image.id)
        return 0;
    struct usp_glimpser *glimpser = &work->glimpser;
    fence(work);
    glimpser->recipe = space->recipe;
    glimpser->thread_pointer = work->sample.thread_pointer;
    if (!has_outlasted_reading(work, work->space_position))
        return 0;
    usp_glimpser_forget(glimpser);
    glimpser->end = USP_GLIMPSE_BROKEN;
    struct walk walk = {work, cpu};
    bpf_loop(USP_MOST_GLIMPSE_STEPS, go_on_glimpsing, &walk, 0);
    work->sample.glimpse_end = glimpser->end;
    return 0;
}
