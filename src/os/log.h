/* Messages and progress for the user, on standard error. */
#pragma once

#include "profile/summary.h"

#include <stdarg.h>

enum {
    USP_STATUS_FAILURE = 2 /* the exit status with which Unspool gives up */
};

/* Prints one line, which is safe for a terminal whatever its arguments hold. */
USP_PRINTF(1) void usp_say(const char *format, ...);
void usp_say_list(const char *format, va_list arguments);
void usp_say_summary(const struct usp_summary *summary);

/* Shows a line that replaces the last one. It appears only on a terminal, and only in long work. */
USP_PRINTF(1) void usp_show_progress(const char *format, ...);
void usp_clear_progress(void);
