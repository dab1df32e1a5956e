/* Finds the rule that is to blame for a walk that is not exact, and what it should have said. */
#pragma once

#include "verify/findings.h"
#include "verify/shadow.h"
#include "walk/walker.h"

struct usp_case {
    const struct usp_snapshot *live; /* the thread, with all of its memory */
    const struct usp_context *truth;
    const struct usp_stack *stack;
    const struct usp_walk_step *steps; /* one for each frame; the last may lack its own */
    size_t step_count;
    size_t right_count; /* how many of the frames are the true ones */
};

/* Sets the fault's place and its rules. */
void usp_diagnose(const struct usp_case *walk, struct usp_fault *fault);

struct usp_place usp_place_of(const struct usp_space *space, uint64_t address);
