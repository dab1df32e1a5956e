#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("unspool: out of memory\n", stderr);
        _exit(2);
    }
    return memory;
}

void *usp_zalloc(size_t count, size_t size)
{
    return checked(calloc(USP_MAX(count, 1), USP_MAX(size, 1)));
}

void *usp_realloc(void *memory, size_t size)
{
    return checked(realloc(memory, USP_MAX(size, 1)));
}

char *usp_strdup(const char *text)
{
    return checked(strdup(text));
}

char *usp_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
