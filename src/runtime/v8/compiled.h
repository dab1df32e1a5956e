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
    const struct usp_v8_function *function; /* NULL if the function could not be read */
    struct usp_v8_position call;
};

struct usp_v8_code {
    struct usp_range addresses;
    uint64_t hash;     /* of fields of the Code object, to notice when it is replaced */
    uint64_t found_ns; /* the code was at this address from found_ns to checked_ns */
    uint64_t checked_ns;
    bool has_gone;
    uint8_t tier; /* enum usp_v8_tier */
    bool is_regular_expression;
    bool is_confirmed; /* a frame that ran this code has had the same function */
    uint64_t bytecode; /* for baseline code, which does not point to its function */
    const struct usp_v8_function *function;
    struct usp_v8_position *positions; /* this and `inlinings` are stb_ds arrays */
    struct usp_v8_inlining *inlinings;
};
