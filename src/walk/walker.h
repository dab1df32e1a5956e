/* The one walker that every source of stacks uses. */
#pragma once

#include "walk/explanation.h"
#include "walk/snapshot.h"
#include "walk/stack.h"

/* A walker holds caches. It serves any number of processes, on one thread. */
struct usp_walker *usp_walker_create(void);
/* Call this after a walk that met a failure (base/failure.h), in which it may have learnt wrongly.
 */
void usp_walker_forget(struct usp_walker *walker);
void usp_walker_destroy(struct usp_walker *walker);

/* Appends the snapshot's frames, at least one, to `stack`, and sets its end. */
void usp_walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
              struct usp_stack *stack);

/* Whether a walk that starts at `pc` is sure to follow its rule there, whatever the registers. */
bool usp_walk_trusts_rule(struct usp_walker *walker, const struct usp_arch *arch,
                          const struct usp_space *space, uint64_t pc);

/* The same walk, slowly, which also appends one step for each frame to an stb_ds array. */
void usp_walk_explained(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                        struct usp_stack *stack, struct usp_walk_step **steps);

/*
 * Takes the frames from `first` on as the kernel found them by frame pointers, drops those that
 * lead out of the code, and sets the end: the root only if each function is known to keep the
 * chain. Of the snapshot's registers only the link register is used.
 */
void usp_walk_check_chain(struct usp_walker *walker, const struct usp_snapshot *snapshot,
                          size_t first, struct usp_stack *stack);
