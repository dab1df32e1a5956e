/*
 * Estimates each function's amount on one side of a comparison, and the sampling error of that.
 *
 * Counting samples as independent draws would hide most changes in a short run: 200 samples against
 * 240 are then only two standard errors apart. But a timer's samples are evenly spaced. A function
 * that runs for 200 periods on end gets 200 samples, give or take one, and only a function that
 * comes and goes between samples is drawn by chance. So the error is estimated from the order of
 * the samples, where they have one.
 */
#pragma once

#include "export/comparison.h"

enum usp_scope {
    USP_SELF,
    USP_TOTAL,
    USP_SCOPE_COUNT
};

struct usp_estimate {
    double amount; /* in the comparison's unit */
    double samples;
    /* The variance of the amount has two parts. By this one the whole profile's is wrong too. */
    double own_variance;
    double traded_variance; /* from samples that fell to a neighbour in time, or came from one */
    double queued;          /* the part of the amount that was spent waiting for a CPU */
    /* From 0 if it runs in turns with the rest, to 1 if it runs at other times or in other threads.
     */
    double separation;
};

struct usp_estimates {
    /* Indexed like the infos, from malloc. The total of the root's is the whole profile. */
    struct usp_estimate (*functions)[USP_SCOPE_COUNT];
    double quantum;     /* the amount that an average sample stands for */
    double least_error; /* of any amount, so that a handful of samples is no change */
};

/* Sorts the profile's samples. */
struct usp_estimates usp_estimate_functions(const struct usp_comparison *comparison,
                                            enum usp_side side);

/* Lists the functions that a call counts towards. Zero it to initialise it. */
struct usp_stack_functions {
    /* An stb_ds array: the call's own info, then each other on its stack once, the root's last. */
    uint32_t *infos;
    bool *is_listed;
};

void usp_list_stack_functions(struct usp_stack_functions *list, const struct usp_call_tree *tree,
                              uint32_t call);
void usp_stack_functions_deinit(struct usp_stack_functions *list);
