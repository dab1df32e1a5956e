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

/* Whether the text is "NAME (PLACE)", as the views tell namesakes apart. PLACE ends either path. */
bool usp_is_title_of(const char *text, const char *name, const char *file, const char *module);
/* Whether any text has that form. Only then is it worth finding the functions' files. */
bool usp_patterns_have_titles(const struct usp_patterns *patterns);
bool usp_patterns_match_title(const struct usp_patterns *patterns, const char *name,
                              const char *file, const char *module);

static inline bool usp_patterns_are_empty(const struct usp_patterns *patterns)
{
    return !patterns->texts && !patterns->expressions;
}
