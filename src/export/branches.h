/*
 * Parts of a call tree, in the form that text shows: the whole, a function's callees, or its
 * callers. A function that calls itself is one branch. A sample counts once, at the function's
 * innermost call.
 */
#pragma once

#include "export/call_tree.h"

struct usp_branch {
    uint32_t parent; /* always an earlier branch; the root, at index 0, has 0 */
    uint32_t info;
    uint32_t depth;
    bool is_recursive;
    uint64_t count;
    uint64_t weight;
    uint64_t self_weight; /* not for callers */
};

/* Each returns an stb_ds array. `info` is the root; 0 gives the callees of everything. */
struct usp_branch *usp_callees_of(const struct usp_call_tree *tree, uint32_t info);
/* It looks no further than `most_depth`, or than a branch with under `least_percent` of the root.
 */
struct usp_branch *usp_callers_of(const struct usp_call_tree *tree, uint32_t info,
                                  size_t most_depth, double least_percent);
