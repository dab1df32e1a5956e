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
