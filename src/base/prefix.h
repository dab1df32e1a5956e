/* How a string starts. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* In UTF-8. Some editors start a file with it. */
#define USP_BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool usp_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The bytes to skip for a prefix that may be absent. */
static inline size_t usp_prefix_length(const char *text, const char *prefix)
{
    return usp_starts_with(text, prefix) ? strlen(prefix) : 0;
}
