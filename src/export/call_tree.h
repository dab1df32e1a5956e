/*
 * The call tree that a flame graph draws: a profile's stacks, merged by name from the outermost
 * frame inwards. Each node is a call. Above the functions are nodes for the event and the thread.
 */
#pragma once

#include "profile/profile.h"

enum usp_call_kind {
    USP_CALL_ALL,        /* the root */
    USP_CALL_EVENT,      /* only where the profile has several events */
    USP_CALL_COMMAND,    /* a thread's name */
    USP_CALL_INCOMPLETE, /* "[incomplete: reason]", where the lost outer frames would be */
    USP_CALL_FUNCTION,
};

/* What a call is shown as. Strings are never NULL, and may hold any bytes: they are unescaped. */
struct usp_call_info {
    const char *name;
    const char *module; /* a path, or "" */
    const char *file;   /* the function's own source file, or "" */
    uint32_t kind;      /* enum usp_call_kind */
    uint32_t inlined;
    const struct usp_frame_kind *frame_kind; /* NULL unless this is a function */
};

struct usp_call {
    uint32_t parent; /* always an earlier call; the root, at index 0, has 0 */
    uint32_t info;
    uint32_t line; /* in the info's file, with USP_MERGE_BY_LINE; else 0 */
    usp_id type;   /* the samples' value type; 0 in a root that has several */
    uint64_t self; /* numbers of samples */
    uint64_t total;
    uint64_t self_weight; /* sums of values, comparable only within one type */
    uint64_t total_weight;
};

struct usp_call_tree {
    struct usp_call_info *infos; /* stb_ds arrays */
    struct usp_call *calls;
    uint32_t *leaves; /* by trace: its innermost call; 0 if it has no samples */
    const struct usp_value_type *value_types; /* the profile's */
};

/* Returns the call's value type if reports show its weights, or NULL if they count its samples. */
static inline const struct usp_value_type *usp_measured_type(const struct usp_call_tree *tree,
                                                             const struct usp_call *call)
{
    const struct usp_value_type *type = call->type ? &tree->value_types[call->type] : NULL;
    return type && !usp_value_is_periodic(type) ? type : NULL;
}

enum usp_merge {
    USP_MERGE_BY_NAME,
    USP_MERGE_BY_FUNCTION, /* also tells modules and source files apart */
    USP_MERGE_BY_CALL,     /* also tells inlined calls from real ones */
    USP_MERGE_BY_LINE,     /* also tells the lines of a function apart */
};

/* The tree's strings belong to the profile. */
void usp_call_tree_init(struct usp_call_tree *tree, struct usp_profile *profile,
                        enum usp_merge merge);
/* Merges by function, and has no nodes for threads, each of which would repeat the tree. */
void usp_call_tree_init_functions(struct usp_call_tree *tree, struct usp_profile *profile);
/* Computes the totals of a tree that the caller has built. They must be 0 beforehand. */
void usp_call_tree_sum(struct usp_call_tree *tree);
void usp_call_tree_deinit(struct usp_call_tree *tree);
