/* What is asked of a jitdump, and what it may answer. */
#pragma once

#include "base/common.h"

enum usp_jitdump_answer {
    USP_JITDUMP_NOTHING,
    USP_JITDUMP_FUNCTION,
    USP_JITDUMP_SAME_NAME, /* several functions, of one name */
    USP_JITDUMP_SEVERAL,
};

struct usp_jitdump_query {
    uint64_t address;
    uint64_t earliest; /* the code ran at some time from this to `latest` */
    uint64_t latest;
    int32_t pid; /* of a child that writes to its parent's file, as it knows itself; else 0 */
};
