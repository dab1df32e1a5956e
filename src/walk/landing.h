/* What the code around a supposed return address says of it. */
#pragma once

#include "walk/snapshot.h"

enum usp_landing {
    USP_LANDING_AFTER_CALL,
    USP_LANDING_PRESUMED, /* not examined, and inside a function that has unwind information */
    USP_LANDING_UNEXAMINED,
    USP_LANDING_UNSEEN, /* the code cannot be read */
    USP_LANDING_NO_CALL,
    /* No call leads to these: the address was put on the stack for a function to return to. */
    USP_LANDING_ENTRY, /* of some function */
    USP_LANDING_SIGNAL_TRAMPOLINE,
    USP_LANDING_CONTEXT_START, /* the bottom of a stack from makecontext or Boost.Context */
};

/* Sets `callee` to the target of the call before `address` if that is direct, and else to 0. */
enum usp_landing usp_landing_at(const struct usp_snapshot *snapshot, uint64_t address,
                                uint64_t *callee);

/* The function around a run-time address; all zero if none is known. */
struct usp_range usp_function_around(const struct usp_space *space, uint64_t address);

/* Whether it is in the function that a context returns to. glibc's CFI there claims a caller. */
bool usp_is_in_context_start(const struct usp_snapshot *snapshot, uint64_t address);

/* False if a call to `callee` cannot have made the frame that is at `address`. */
bool usp_call_may_lead_to(const struct usp_snapshot *snapshot, uint64_t callee, uint64_t address);

bool usp_is_generated(const struct usp_space *space, uint64_t address);
/* False if a call to `callee` cannot get to generated code without another call. */
bool usp_may_jump_to_generated_code(const struct usp_snapshot *snapshot, uint64_t callee);
