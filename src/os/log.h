/* Prints messages and progress for the user on standard error. */
#pragma once

#include "profile/summary.h"

#include <stdarg.h>

enum {
    USP_STATUS_FAILURE = 2 /* the exit status with which Unspool gives up */
};

/* Prints one line, with control characters escaped so that it is safe for a terminal. */
USP_PRINTF(1) void usp_say(const char *format, ...);
void usp_say_list(const char *format, va_list arguments);
void usp_say_summary(const struct usp_summary *summary);

/*
 * Shows a progress line in place of the last. It appears only on a terminal, after half a second.
 */
USP_PRINTF(1) void usp_show_progress(const char *format, ...);
void usp_clear_progress(void);
