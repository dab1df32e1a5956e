#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

bool usp_fail(struct usp_error *error, const char *format, ...)
{
    if (!error)
        return false;
    /* Formatted apart, so that the old message can be one of the arguments. */
    struct usp_error formatted;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
    va_end(arguments);
    *error = formatted;
    return false;
}
