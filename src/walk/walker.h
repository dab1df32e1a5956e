/* The one walker that every source of stacks uses. */
#pragma once

#include "rule/memory.h"
#include "walk/space.h"
#include "walk/stack.h"

/* A thread at one instant. */
struct usp_snapshot {
    const struct usp_arch *arch;
    const struct usp_space *space;
    struct usp_registers registers;
    struct usp_memory memory;
};

/* A walker holds caches. It serves any number of processes, on one thread. */
struct usp_walker *usp_walker_create(void);
void usp_walker_destroy(struct usp_walker *walker);

/* Appends the snapshot's frames, at least one, to `stack`, and sets its end. */
void usp_walk(struct usp_walker *walker, const struct usp_snapshot *snapshot,
              struct usp_stack *stack);

/*
 * Takes the frames from `first` on as the kernel found them by frame pointers, drops those that
 * lead out of the code, and sets the end: the root only if each function is known to keep the
 * chain.
 */
void usp_walk_check_chain(struct usp_walker *walker, const struct usp_space *space, size_t first,
                          struct usp_stack *stack);
