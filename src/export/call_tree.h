/* A profile's stacks merged by name, from the outermost frame in: what a flame graph draws. */
#pragma once

#include "profile/profile.h"

enum usp_label_kind {
    USP_LABEL_ALL,        /* the root */
    USP_LABEL_EVENT,      /* only where the profile has several events */
    USP_LABEL_COMMAND,    /* a thread's name */
    USP_LABEL_INCOMPLETE, /* "[incomplete: reason]", where the lost outer frames would be */
    USP_LABEL_FUNCTION,
};

/* Strings are never NULL, and are as the target had them: any bytes at all. */
struct usp_label {
    const char *name;
    const char *module; /* a path, or "" */
    const char *file;   /* or "" */
    uint32_t kind;      /* enum usp_label_kind */
    uint32_t inlined;
    const struct usp_frame_kind *frame_kind; /* of a function; else NULL */
};

struct usp_call {
    uint32_t parent; /* always an earlier call; the root, at index 0, has 0 */
    uint32_t label;
    uint32_t line; /* in the label's file, with USP_MERGE_BY_LINE; else 0 */
    usp_id type;   /* of its samples; 0 in a root that has several */
    uint64_t self; /* samples */
    uint64_t total;
    uint64_t self_weight; /* their values, which compare only within one type */
    uint64_t total_weight;
};

struct usp_call_tree {
    struct usp_label *labels; /* stb_ds arrays */
    struct usp_call *calls;
    uint32_t *leaves; /* by trace: the call at which it ends; 0 if it has no samples */
    const struct usp_value_type *value_types; /* the profile's */
};

/* The call's type, if its weights are to be shown and not its numbers of samples; else NULL. */
static inline const struct usp_value_type *usp_measured_type(const struct usp_call_tree *tree,
                                                             const struct usp_call *call)
{
    const struct usp_value_type *type = call->type ? &tree->value_types[call->type] : NULL;
    return type && !usp_value_is_periodic(type) ? type : NULL;
}

enum usp_merge {
    USP_MERGE_BY_NAME,
    USP_MERGE_BY_FUNCTION, /* also tells modules apart */
    USP_MERGE_BY_CALL,     /* also tells inlined calls from real ones */
    USP_MERGE_BY_LINE,     /* also tells the lines of a function apart */
};

/* The tree's strings belong to the profile. */
void usp_call_tree_init(struct usp_call_tree *tree, struct usp_profile *profile,
                        enum usp_merge merge);
/* For a tree that is made by other means: derives each call's totals, which must be 0. */
void usp_call_tree_sum(struct usp_call_tree *tree);
void usp_call_tree_deinit(struct usp_call_tree *tree);
