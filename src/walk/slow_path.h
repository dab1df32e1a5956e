/* Steps that the fast path declines: with every register, and with care for what is not recorded.
 */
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
    /* The stretches of stack walked so far; the last is still growing. */
    struct usp_range stretches[USP_MOST_STACK_SWITCHES];
    size_t stretch_count;
    unsigned stall_count;       /* of the steps since SP last moved */
    struct usp_walk_step *step; /* if not NULL, is told which row was used */
};

/* Starts at the stack's last frame, which is the snapshot's first. */
void usp_slow_path_init(struct usp_slow_path *path, struct usp_rule_cache *cache,
                        const struct usp_snapshot *snapshot, struct usp_stack *stack);
/*
 * Where the frame is making no call and its record is not to be believed, steps without that.
 * Otherwise it does nothing, and returns USP_END_NOT_YET.
 */
enum usp_end usp_slow_path_doubt(struct usp_slow_path *path);
/* Catches up with the frames that others have added, and adds the last one's caller. */
enum usp_end usp_slow_path_step(struct usp_slow_path *path);
/* Sets the stack's end, and drops the frames that were never confirmed. */
void usp_slow_path_finish(const struct usp_slow_path *path, enum usp_end end);
