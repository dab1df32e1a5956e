/* Steps that the fast path declines: with every register, and care for what is not recorded. */
#pragma once

#include "walk/full_step.h"
#include "walk/rule_cache.h"

enum {
    USP_MOST_STACK_SWITCHES = 16
};

struct usp_slow_path {
    struct usp_rule_cache *cache;
    const struct usp_snapshot *snapshot;
    struct usp_stack *stack;
    struct usp_full_state state;
    size_t frame; /* the one that `state` is of */
    /* The first of the frames that nothing has vouched for yet, as their code is unseen; or 0. */
    size_t first_unconfirmed;
    /* The latest stretches of stack that were walked; the last is still growing. */
    struct usp_range stretches[USP_MOST_STACK_SWITCHES];
    size_t stretch_count;
    unsigned stall_count;       /* of the steps since SP last moved */
    bool has_skipped_frames;    /* see `skips_frames` in cfi/row.h */
    struct usp_walk_step *step; /* if not NULL, is told which row was used */
};

/* Whether a step with this result leaves nothing else to try. */
static inline bool usp_end_is_final(enum usp_end end)
{
    return end == USP_END_NOT_YET || end == USP_END_ROOT || end == USP_END_DEPTH_LIMIT;
}

/* Starts at the stack's last frame, which is the snapshot's first. */
void usp_slow_path_init(struct usp_slow_path *path, struct usp_rule_cache *cache,
                        const struct usp_snapshot *snapshot, struct usp_stack *stack);
/* Replays the frames that the fast path has added, to learn the last one's registers. */
enum usp_end usp_slow_path_catch_up(struct usp_slow_path *path);
/* Adds the caller that the row leads to, if it is credible, and else changes nothing. */
enum usp_end usp_slow_path_try(struct usp_slow_path *path, const struct usp_row *row,
                               uint64_t bias);
/*
 * On aarch64 neither the link register nor a frame record tells how large a frame is, so a guessed
 * row may leave the caller's SP too low. This raises it by the caller's own record, if it has one.
 */
void usp_slow_path_place_sp(struct usp_slow_path *path);
/* As usp_slow_path_try, for a caller that was found without a row. It must follow a call. */
enum usp_end usp_slow_path_arrive(struct usp_slow_path *path, const struct usp_registers *caller,
                                  enum usp_via via);
/*
 * Adds a caller on another stack, unless that has a return address which follows no call. Stacks
 * may be left and entered again, so whoever calls this must see to it that the walk gets on.
 */
bool usp_slow_path_switch(struct usp_slow_path *path, const struct usp_registers *caller,
                          bool is_return_address);
/* Sets the stack's end, and drops the frames that were never confirmed. */
void usp_slow_path_finish(const struct usp_slow_path *path, enum usp_end end);

static inline struct usp_frame *usp_slow_path_frame(const struct usp_slow_path *path)
{
    return &path->stack->frames[path->frame];
}

static inline const struct usp_cached_row *usp_slow_path_row(const struct usp_slow_path *path)
{
    return usp_rule_cache_row(path->cache, path->snapshot->space,
                              usp_frame_instruction(usp_slow_path_frame(path)));
}

static inline const struct usp_cached_rule *usp_slow_path_rule(const struct usp_slow_path *path)
{
    return usp_rule_cache_rule(path->cache, path->snapshot->space,
                               usp_frame_instruction(usp_slow_path_frame(path)));
}
