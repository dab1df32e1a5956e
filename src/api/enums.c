/* The switches have no default, so that a new internal value cannot be forgotten. */
#include "api/enums.h"

#include "api/status.h"

enum usp_method usp_method_of(enum usp_via via)
{
    switch (via) {
    case USP_VIA_REGISTERS:
        return USP_METHOD_REGISTERS;
    case USP_VIA_CFI:
        return USP_METHOD_CFI;
    case USP_VIA_SFRAME:
        return USP_METHOD_SFRAME;
    case USP_VIA_EXIDX:
        return USP_METHOD_EXIDX;
    case USP_VIA_COMPACT_UNWIND:
        return USP_METHOD_COMPACT_UNWIND;
    case USP_VIA_PCLNTAB:
        return USP_METHOD_PCLNTAB;
    case USP_VIA_SIGNAL_FRAME:
        return USP_METHOD_SIGNAL_FRAME;
    case USP_VIA_STACK_SWITCH:
        return USP_METHOD_STACK_SWITCH;
    case USP_VIA_CODE_ANALYSIS:
        return USP_METHOD_CODE_ANALYSIS;
    case USP_VIA_FRAME_POINTER:
        return USP_METHOD_FRAME_POINTER;
    case USP_VIA_STACK_SEARCH:
        return USP_METHOD_STACK_SEARCH;
    case USP_VIA_KERNEL: /* the library's walks yield none of these */
    case USP_VIA_RUNTIME:
    case USP_VIA_FRAME_ANCHOR:
    case USP_VIA_HEAP:
    case USP_VIA_BRANCH_RECORD:
    case USP_VIA_COUNT:
        break;
    }
    return 0;
}

enum usp_stop usp_stop_of(enum usp_end end)
{
    switch (end) {
    case USP_END_ROOT:
    case USP_END_RUNTIME_FRAMES_MISSING: /* the library keeps to the stack that it is given */
        return USP_STOP_ROOT;
    case USP_END_STACK_COPY_SHORT:
        return USP_STOP_STACK_COPY_SHORT;
    case USP_END_NO_UNWIND_INFO:
        return USP_STOP_NO_UNWIND_INFO;
    case USP_END_BAD_RULE:
        return USP_STOP_BAD_RULE;
    case USP_END_BAD_RETURN_ADDRESS:
        return USP_STOP_BAD_RETURN_ADDRESS;
    case USP_END_UNREADABLE_MEMORY:
        return USP_STOP_UNREADABLE_MEMORY;
    case USP_END_REGISTER_MISSING:
        return USP_STOP_REGISTER_MISSING;
    case USP_END_MODULE_MISSING:
        return USP_STOP_MODULE_MISSING;
    case USP_END_UNMAPPED_ADDRESS:
        return USP_STOP_UNMAPPED_ADDRESS;
    case USP_END_DEPTH_LIMIT:
        return USP_STOP_DEPTH_LIMIT;
    case USP_END_MID_SWITCH:
        return USP_STOP_MID_SWITCH;
    case USP_END_NO_USER_STACK:
        return USP_STOP_NO_USER_STACK;
    case USP_END_UNSUPPORTED_ARCHITECTURE:
        return USP_STOP_WRONG_MACHINE;
    case USP_END_EVENT_SKID:
        return USP_STOP_EVENT_SKID;
    case USP_END_NOT_YET: /* the library's walks yield none of these */
    case USP_END_FRAME_POINTER_CHAIN:
    case USP_END_STACK_NOT_RECORDED:
    case USP_END_CODE_REPLACED:
    case USP_END_PROCESS_GONE:
    case USP_END_FRAMES_IN_HEAP:
    case USP_END_FRAMES_SKIPPED:
    case USP_END_BRANCH_RECORDS:
    case USP_END_COUNT:
        break;
    }
    return 0;
}

const char *usp_method_name(int method)
{
    for (unsigned via = 0; method && via < USP_VIA_COUNT; via++)
        if ((int)usp_method_of(via) == method)
            return usp_via_name(via);
    return "unknown";
}

const char *usp_stop_name(int stop)
{
    for (unsigned end = 0; stop && end < USP_END_COUNT; end++)
        if ((int)usp_stop_of(end) == stop)
            return usp_end_name(end);
    return "unknown";
}

const char *usp_status_text(int status)
{
    return usp_status_phrase(status);
}
