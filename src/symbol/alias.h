/* Chooses among the names of one function. */
#pragma once

#include "object/symbols.h"

/* Whether `a` is more likely than `b` to be the name that a programmer knows. */
bool usp_alias_is_better(const struct usp_object_symbol *a, const struct usp_object_symbol *b);

/* The length of a symbol's name without its @VERSION. */
size_t usp_unversioned_length(const char *name);
