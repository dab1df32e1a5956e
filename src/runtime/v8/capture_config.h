/* What a capture of V8's frames needs: the way from a frame to its function's identity. */
#pragma once

#include "base/common.h"

enum {
    USP_V8_WORD = sizeof(uint64_t),
    USP_V8_HEAP_TAG = 1,
    /* From a frame's FP. The first holds a context in a function's frame, and else a number. */
    USP_V8_CONTEXT_SLOT = -1 * USP_V8_WORD,
    USP_V8_FUNCTION_SLOT = -2 * USP_V8_WORD,
};

/* Offsets. */
struct usp_v8_config {
    int32_t function_shared;
    int32_t shared_name;
    int32_t shared_script;
    int32_t shared_flags; /* which the function's number within its script follows */
    int32_t script_id;
};
