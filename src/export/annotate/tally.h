/* Adds up samples by function, by source line and by instruction. */
#pragma once

#include "export/annotate/functions.h"

/* A sample counts once, however often recursion puts the same thing in its stack. */
struct usp_sums {
    uint64_t self_weight;
    uint64_t weight; /* with callees */
    uint64_t count;
    const struct usp_trace *last_trace;
};

struct usp_line_tally {
    usp_id file;
    uint32_t line;
    usp_id location; /* one of those that have the line */
    uint32_t depth;
    struct usp_sums tally;
};

struct usp_address_tally {
    uint64_t address; /* of a call, this is its last byte */
    usp_id location;
    bool is_inlined;
    usp_id callee; /* the name of the one that took the most; or 0 */
    uint64_t callee_weight;
    struct usp_sums tally;
};

struct usp_function_tally {
    struct usp_sums whole;
    uint64_t approximate_weight;  /* of samples whose lines are those of a nearby instruction */
    struct usp_line_tally *lines; /* stb_ds array, by file and line */
    struct usp_address_tally *addresses; /* stb_ds array, by address; only of native code */
};

/* Returns an array, from malloc, that has each function's weight and count. */
struct usp_sums *usp_tally_functions(const struct usp_profile *profile,
                                     const struct usp_functions *functions);

struct usp_function_tally usp_tally_function(struct usp_profile *profile,
                                             const struct usp_functions *functions, uint32_t index);
void usp_function_tally_deinit(struct usp_function_tally *tally);
