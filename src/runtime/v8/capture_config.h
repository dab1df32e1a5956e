/* What a capture of V8's frames needs to get from a frame to the identity of its function. */
#pragma once

#include "base/common.h"

enum {
    USP_V8_WORD = sizeof(uint64_t),
    USP_V8_HEAP_TAG = 1,
    /* Offsets from FP. A frame that runs no function has its type in the context's slot. */
    USP_V8_CONTEXT_SLOT = -1 * USP_V8_WORD,
    USP_V8_FUNCTION_SLOT = -2 * USP_V8_WORD,
};

/* Offsets of fields in JSFunction, SharedFunctionInfo and Script. */
struct usp_v8_config {
    int32_t function_shared;
    int32_t shared_name;
    int32_t shared_script;
    int32_t shared_flags; /* the function's number within its script follows the flags */
    int32_t script_id;
};
