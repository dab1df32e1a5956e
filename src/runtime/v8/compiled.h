/* What is known of one piece of code that V8 has compiled. */
#pragma once

#include "runtime/v8/functions.h"

enum usp_v8_tier {
    USP_V8_STUB,
    USP_V8_BASELINE, /* Sparkplug */
    USP_V8_MAGLEV,
    USP_V8_TURBOFAN,
};

struct usp_v8_inlining {
    const struct usp_v8_function *function; /* NULL if it has gone */
    struct usp_v8_position call;
};

struct usp_v8_code {
    struct usp_range addresses;
    uint64_t print;    /* of its objects' fields */
    uint64_t found_ns; /* it has been there from the first of these to the second */
    uint64_t checked_ns;
    bool has_gone;
    uint8_t tier; /* enum usp_v8_tier */
    bool is_regular_expression;
    uint64_t bytecode; /* of baseline code, which does not tell its function */
    const struct usp_v8_function *function;
    struct usp_v8_position *positions; /* stb_ds arrays */
    struct usp_v8_inlining *inlinings;
};
