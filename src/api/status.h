/* What a public call returns for the failures of base/failure.h. */
#pragma once

#include "base/failure.h"

#include <unspool/common.h>

/* `status`, unless the call has met a failure, after which that means nothing. */
static inline int usp_status_unless_failed(int status)
{
    return usp_memory_ran_out() ? USP_ERROR_NO_MEMORY
           : usp_has_failed()   ? USP_ERROR_UNUSABLE
                                : status;
}

/* usp_status_text, for both libraries. */
static inline const char *usp_status_phrase(int status)
{
    static const char *const texts[] = {
        [USP_OK] = "success",
        [-USP_ERROR_ARGUMENT] = "an argument breaks the call's contract",
        [-USP_ERROR_TOO_NEW] = "a field or flag needs a newer libunspool",
        [-USP_ERROR_UNSUPPORTED] = "the machine or the ABI is not supported",
        [-USP_ERROR_NOT_IN_MASK] = "the register was not sampled",
        [-USP_ERROR_UNUSABLE] = "the file is missing, or is no supported executable or library",
        [-USP_ERROR_BUILD_ID] = "the file's build id is not the expected one",
        [-USP_ERROR_NOT_FOUND] = "nothing is known of the address",
        [-USP_ERROR_DAMAGED] = "the unwind information is damaged",
        [-USP_ERROR_NO_MEMORY] = "out of memory",
    };
    return status <= 0 && status > -(int)USP_COUNT(texts) ? texts[-status] : "unknown status";
}
