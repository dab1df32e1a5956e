/* An error for a person to read: it names the thing, the cause, and the remedy if there is one. */
#pragma once

#include "base/common.h"

struct usp_error {
    char message[1024];
};

/* Sets the message, unless `error` is NULL, and returns false. */
USP_PRINTF(2) bool usp_fail(struct usp_error *error, const char *format, ...);
