/* Matches text against a list of shell patterns, which is one string with spaces between them. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static inline bool usp_matches_any(const char *patterns, const char *text)
{
    while (*patterns) {
        size_t length = strcspn(patterns, " ");
        /* Most patterns differ from the text in their first letter. */
        if (*patterns == *text || strchr("*?[", *patterns)) {
            char pattern[128];
            snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
            if (!fnmatch(pattern, text, 0))
                return true;
        }
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}
