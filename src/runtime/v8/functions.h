/*
 * Reads JavaScript functions and their scripts, and caches them. The pointers that are returned
 * stay valid until usp_v8_functions_drop.
 */
#pragma once

#include "runtime/v8/positions.h"

struct usp_v8_function {
    uint32_t fingerprint;
    int32_t start; /* these two are offsets in its script */
    int32_t end;
    const char *name;
    const struct usp_v8_script *script; /* NULL for a builtin */
    uint64_t shared; /* the last known addresses of the SharedFunctionInfo and the bytecode */
    uint64_t bytecode;
    struct usp_v8_position *positions; /* of its bytecode */
};

/* Returns NULL if the function is not cached and `shared` no longer has this fingerprint. */
struct usp_v8_function *usp_v8_function(struct usp_v8 *v8, uint64_t shared, uint32_t fingerprint);
/* Returns whichever function is at `shared` now, or NULL. */
struct usp_v8_function *usp_v8_function_at(struct usp_v8 *v8, uint64_t shared);
void usp_v8_functions_drop(struct usp_v8 *v8);

/* Returns the BytecodeArray that the data of a function or of baseline code leads to, or 0. */
uint64_t usp_v8_bytecode_in(const struct usp_v8 *v8, uint64_t data);
/* Whether `bytecode` is the function's own. Updates the function if its bytecode has moved. */
bool usp_v8_function_runs(const struct usp_v8 *v8, struct usp_v8_function *function,
                          uint64_t bytecode);

/* Whether the offset is within the source of the function, or is USP_V8_NO_POSITION. */
bool usp_v8_function_holds(const struct usp_v8_function *function, int32_t script_offset);
/* Whether a function's positions all lie within its source. */
bool usp_v8_function_is_consistent(const struct usp_v8_function *function);

/*
 * Returns an info with the function's name and file, and the line at `script_offset`. For
 * USP_V8_NO_POSITION, the line is the function's first.
 */
struct usp_frame_info usp_v8_function_info(const struct usp_v8_function *function,
                                           int32_t script_offset);
