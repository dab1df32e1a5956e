/*
 * A compiler gives a suffix to the copies and parts that it makes of a function: parse.part.0,
 * parse.llvm.5117, "parse(int) [clone .isra.0]". They come and go from build to build.
 */
#pragma once

#include "profile/profile.h"

/*
 * Returns the length of a native function's name without its suffixes. `file` is its source file,
 * or "". Go's main.cold is a whole name, and only the file tells it from the cold part of C's main.
 */
size_t usp_whole_function_length(const char *name, const char *file);

/* Gives each copy and part the name of its function. */
void usp_profile_merge_clones(struct usp_profile *profile);
