/* Chooses functions by their names, as --function and --matching do. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"

#include <regex.h>

/* A name matches if it holds any of the texts, or matches any of the expressions. */
struct usp_patterns {
    const char **texts; /* stb_ds arrays */
    regex_t **expressions;
};

bool usp_patterns_add_expression(struct usp_patterns *patterns, const char *text,
                                 struct usp_error *error);
void usp_patterns_deinit(struct usp_patterns *patterns);
bool usp_patterns_match(const struct usp_patterns *patterns, const char *name);

static inline bool usp_patterns_are_empty(const struct usp_patterns *patterns)
{
    return !patterns->texts && !patterns->expressions;
}
