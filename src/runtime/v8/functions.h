/* JavaScript's functions and scripts, read once. All that these return holds until they are
 * dropped. */
#pragma once

#include "runtime/v8/positions.h"

struct usp_v8_function {
    uint32_t fingerprint;
    int32_t start; /* its place in its script */
    const char *name;
    const struct usp_v8_script *script; /* NULL for a builtin */
    uint64_t shared;                    /* where these two were last seen */
    uint64_t bytecode;
    struct usp_v8_position *positions; /* of its bytecode */
};

/* NULL if that SharedFunctionInfo is no longer there, or never was. */
struct usp_v8_function *usp_v8_function(struct usp_v8 *v8, uint64_t shared, uint32_t fingerprint);
/* Whatever function is there now. */
struct usp_v8_function *usp_v8_function_at(struct usp_v8 *v8, uint64_t shared);
void usp_v8_functions_drop(struct usp_v8 *v8);

/* The BytecodeArray that a function's or a baseline code's data leads to, or 0. */
uint64_t usp_v8_bytecode_in(const struct usp_v8 *v8, uint64_t data);
bool usp_v8_function_runs(const struct usp_v8 *v8, struct usp_v8_function *function,
                          uint64_t bytecode);

/* With its name, its file and the line of that place; for nowhere, the line that it starts on. */
struct usp_frame_info usp_v8_function_info(const struct usp_v8_function *function, int32_t place);
