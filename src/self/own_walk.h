/*
 * A walk of the process's own memory. Stored rules take it as far as they can (quick_walk.c). A
 * frame that has none is worked out on a spare stack (full_walk.c), and its rule is stored.
 */
#pragma once

#include "rule/step.h"
#include "walk/stack.h"

struct usp_own_walk {
    struct usp_step_state state; /* of the last frame */
    bool is_return_address;
    uint32_t salt;              /* of the last image that needed one */
    struct usp_range readable;  /* around SP */
    uint64_t first_sp_on_stack; /* since the walk last changed stacks */
    void **next;                /* where the next address goes */
    void **limit;
    /* To start again with every register. */
    const struct usp_registers *first_registers;
    void **first_caller;
    enum usp_end end;
};

/* Stores the addresses of the callers of the frame that has these registers, and returns how many.
 */
size_t usp_walk_own(const struct usp_registers *registers, void **addresses, size_t most,
                    enum usp_end *end);

/* Goes on while the stored rules are ordinary and the frames lie in `readable`. */
void usp_sprint(struct usp_own_walk *walk);

/* Returns USP_END_NOT_YET at a frame that has no stored rule. */
enum usp_end usp_walk_by_store(struct usp_own_walk *walk);

/* Takes a struct usp_own_walk to its end. It needs a large stack. */
void usp_finish_own_walk(void *context);

struct usp_memory usp_own_memory(struct usp_own_walk *walk);

/* The four registers of a frame that has these. */
struct usp_step_state usp_own_step_state(const struct usp_registers *registers);

static inline bool usp_own_walk_push(struct usp_own_walk *walk, uint64_t address)
{
    if (walk->next == walk->limit)
        return false;
    *walk->next++ = (void *)(uintptr_t)address;
    return true;
}
